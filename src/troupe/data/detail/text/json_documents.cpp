#include "troupe/data/detail/text/json_documents.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t longest_record = 64 << 20;
constexpr int most_faulty_records = 100;
constexpr std::size_t most_causes = 10;

std::size_t blank_length(std::string_view text) { return std::min(text.find_first_not_of(" \t\n"), text.size()); }

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(blank_length(text));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

/// Null unless exactly one has the name, but for letter case and stray spaces.
const Json* find_field(const Json& object, const std::string& field) {
  if (object.contains(field)) return &object[field];
  std::vector<const Json*> alike;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (lower_case(without_blanks(name)) == lower_case(without_blanks(field))) alike.push_back(&value);
  }
  return alike.size() == 1 ? alike[0] : nullptr;
}

/// Takes the text from a plain record without building the record, which would take as long again. It gives up on any
/// other: one that is faulty, nests deeply, or has no string under exactly this name.
class TextFinder final : public nlohmann::json_sax<Json> {
 public:
  explicit TextFinder(std::string_view field) : field_(field) {}

  std::optional<std::string> text_in(std::string_view record) && {
    // The library takes a zero byte for the end.
    const bool is_plain = record.find('\0') == std::string_view::npos && Json::sax_parse(record, this);
    return is_plain ? std::move(text_) : std::nullopt;
  }

  bool key(std::string& name) override {
    is_text_next_ = depth_ == 1 && name == field_;
    return true;
  }

  bool string(std::string& value) override {
    if (std::exchange(is_text_next_, false)) text_ = std::move(value);
    return true;
  }

  bool null() override { return !is_text_next_; }
  bool boolean(bool /*value*/) override { return !is_text_next_; }
  bool number_integer(std::int64_t /*value*/) override { return !is_text_next_; }
  bool number_unsigned(std::uint64_t /*value*/) override { return !is_text_next_; }
  bool number_float(double /*value*/, const std::string& /*spelling*/) override { return !is_text_next_; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return !is_text_next_ && ++depth_ <= deepest_plain; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return end_object(); }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int deepest_plain = 16;

  std::string_view field_;
  std::optional<std::string> text_;
  int depth_ = 0;
  bool is_text_next_ = false;
};

bool begins_with_object(std::string_view start) {
  const auto skip = [&](char mark) {
    start.remove_prefix(blank_length(start));
    if (!start.starts_with(mark)) return false;
    start.remove_prefix(1);
    return true;
  };
  skip('[');
  if (!skip('{') || !skip('"')) return false;
  start.remove_prefix(std::min(start.find_first_of("\"\n"), start.size()));
  return skip('"') && skip(':');
}

/// Empty if the brackets do not close.
std::string_view behind_first_value(std::string_view text) {
  JsonNesting nesting;
  for (std::size_t at = blank_length(text); at < text.size(); ++at) {
    nesting.pass(text[at]);
    if (nesting.is_outside()) return without_blanks(text.substr(at + 1));
  }
  return {};
}

}  // namespace

// Prose may begin with an object too. JSON Lines go on with more of them, though a line may be broken.
bool begins_as_json(std::string_view start) {
  if (!begins_with_object(start)) return false;
  std::string_view rest = behind_first_value(start);
  if (begins_with_object(rest)) return true;
  std::int64_t lead_of_objects = 0;
  while (!rest.empty()) {
    lead_of_objects += rest[0] == '{' ? 1 : -1;
    rest = without_blanks(rest.substr(std::min(rest.find('\n'), rest.size())));
  }
  return lead_of_objects >= 0;
}

void JsonNesting::pass(char letter) {
  if (quoted_) {
    quoted_ = letter != '"' || escaped_;
    escaped_ = letter == '\\' && !escaped_;
    return;
  }
  quoted_ = letter == '"';
  if (letter == '[' || letter == '{') ++depth_;
  if ((letter == ']' || letter == '}') && depth_ > 0) --depth_;
}

void JsonRecords::add(std::string_view piece) {
  if (place_ == Place::at_start) {
    const std::size_t blanks = blank_length(piece);
    line_ += std::ranges::count(piece.substr(0, blanks), '\n');
    piece.remove_prefix(blanks);
    if (!piece.empty()) place_ = piece[0] == '[' ? Place::in_array : Place::in_lines;
    if (place_ == Place::in_array) piece.remove_prefix(1);
  }
  while (!piece.empty() && place_ != Place::after_array) {
    piece.remove_prefix(place_ == Place::in_lines ? add_to_line(piece) : add_to_element(piece));
    if (record_.size() > longest_record) {
      note_fault(line_, fmt::format("the record is longer than the limit of {} bytes", longest_record));
      report_faults();
    }
  }
  const std::size_t blanks = blank_length(piece);
  line_ += std::ranges::count(piece.substr(0, blanks), '\n');
  if (blanks < piece.size()) {
    note_fault(line_, "more follows the array; expected one array, or JSON Lines with an object in each line");
    report_faults();
  }
}

void JsonRecords::finish() {
  if (place_ == Place::in_lines) end_record();
  if (place_ == Place::in_array) {
    note_fault(line_ + std::ranges::count(record_, '\n'), "the file is cut off, since its array does not end");
  }
  if (!faults_.empty()) report_faults();
}

/// Returns how much it has taken, as does the next.
std::size_t JsonRecords::add_to_line(std::string_view piece) {
  const std::size_t end = piece.find('\n');
  const std::size_t length = end == std::string_view::npos ? piece.size() : end + 1;
  record_ += piece.substr(0, length);
  if (end != std::string_view::npos && record_.size() <= longest_record) end_record();
  return length;
}

std::size_t JsonRecords::add_to_element(std::string_view piece) {
  for (std::size_t at = 0; at < piece.size(); ++at) {
    const char letter = piece[at];
    if (nesting_.is_outside() && (letter == ',' || letter == ']')) {
      record_ += piece.substr(0, at);
      end_record();
      if (letter == ']') place_ = Place::after_array;
      return at + 1;
    }
    nesting_.pass(letter);
  }
  record_ += piece;
  return piece.size();
}

void JsonRecords::end_record() {
  std::string_view record = record_;
  if (record.starts_with("\uFEFF")) record.remove_prefix(3);  // Where files have been joined.
  const std::int64_t line = line_ + std::ranges::count(record.substr(0, blank_length(record)), '\n');
  record = without_blanks(record);
  if (!record.empty()) take_(record, line);
  line_ += place_ == Place::in_lines ? 1 : std::ranges::count(record_, '\n');
  record_.clear();
}

void JsonRecords::note_fault(std::int64_t line, std::string_view cause) {
  auto fault = std::ranges::find(faults_, cause, &Fault::cause);
  if (fault == faults_.end()) fault = faults_.insert(fault, Fault{std::string(cause)});
  fault->lines.push_back(line);
  if (++faulty_records_ == most_faulty_records || faults_.size() == most_causes) report_faults();
}

void JsonRecords::report_faults() const {
  std::vector<std::string> lines;
  for (const auto& [cause, numbers] : faults_) {
    std::string& line = lines.emplace_back(fmt::format("{}:{}: {}", origin_, numbers[0], cause));
    const auto shown = std::span(numbers).first(std::min<std::size_t>(numbers.size(), 6)).subspan(1);
    if (shown.empty()) continue;
    line += fmt::format(" (also in line {}{})", fmt::join(shown, ", "), numbers.size() > 6 ? " and more" : "");
  }
  if (faults_.size() == most_causes) lines.emplace_back("there may be more");
  throw InputError(fmt::to_string(fmt::join(lines, "\n")));
}

JsonDocuments::JsonDocuments(std::string origin, std::string field, std::function<void(std::string_view)> take)
    : field_(std::move(field)),
      take_(std::move(take)),
      records_(std::move(origin), std::bind_front(&JsonDocuments::take_record, this)) {}

void JsonDocuments::take_record(std::string_view record, std::int64_t line) {
  std::string text;
  try {
    text = text_of_record(record, line);
  } catch (const InputError& error) {
    // It begins with ":LINE: ", as `parse_json` words it.
    const std::string_view message = error.what();
    records_.note_fault(std::stoll(std::string(message.substr(1, 20))), message.substr(message.find(": ") + 2));
  }
  if (!records_.has_faults()) take_(text);
}

std::string JsonDocuments::text_of_record(std::string_view record, std::int64_t line) const {
  const auto fault = [&](std::string_view cause) { return InputError(fmt::format(":{}: {}", line, cause)); };
  if (records_.is_in_lines() && (record[0] != '{' || record == "{")) {
    throw fault(fmt::format("expected JSON Lines: in each line a whole object, as in {{{:?}: \"...\"}}", field_));
  }
  if (auto plain = TextFinder(field_).text_in(record)) return std::move(*plain);
  const Json value = parse_json(record, "", line);
  const Json* const text = value.is_object() ? find_field(value, field_) : &value;
  if (text == nullptr) {
    std::vector<std::string> names;
    for (const auto& [name, ignored] : value.get_ref<const Json::object_t&>()) {
      if (names.size() < 20) names.push_back(fmt::format("{:.40?}", name));
    }
    throw fault(fmt::format("there is no field {:?} among [{}]; data.text names the one with the text", field_,
                            fmt::join(names, ", ")));
  }
  if (!text->is_string() && !text->is_null()) {
    const std::string place = value.is_object() ? fmt::format("the field {:?}", field_) : "the array";
    throw fault(fmt::format("{} holds {:.40}, expected a string", place, text->dump()));
  }
  return text->is_string() ? text->get<std::string>() : std::string();
}

}  // namespace troupe::detail
