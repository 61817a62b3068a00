#include "troupe/data/detail/tables/records.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/data/detail/tables/field.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail {
namespace csv {
namespace {

constexpr std::size_t none = std::string_view::npos;

std::size_t field_end(std::string_view text, std::size_t at, char separator) {
  while (at < text.size() && text[at] != separator && text[at] != '\n') ++at;
  return at;
}

/// Gives `content` what stands in the quotes that open at `at`. Returns the place after them, if they close.
std::size_t unquote(std::string_view text, std::size_t at, std::string& content) {
  content.clear();
  for (std::size_t quote = 0; (quote = text.find('"', at + 1)) != none; at = quote + 1) {
    content += text.substr(at + 1, quote - at - 1);
    if (quote + 1 == text.size() || text[quote + 1] != '"') return quote + 1;
    content += '"';
  }
  return none;
}

/// Reads the record that `text` begins with, and returns where it ends.
std::size_t read_record(std::string_view text, char separator, Fields& fields, std::string& fault) {
  std::string content;
  for (std::size_t at = 0;; ++at) {
    const std::size_t plain_end = field_end(text, at, separator);
    const std::string_view plain = trimmed(text.substr(at, plain_end - at));
    at = plain_end;
    if (!plain.starts_with('"')) {  // NOLINT(bugprone-branch-clone): the other case is known only after unquoting.
      fields.push_back(plain);
    } else if (const std::size_t after = unquote(text, plain.data() - text.data(), content); after == none) {
      fault = "a quotation mark opens a field in this row, and none closes it";
    } else if (at = field_end(text, after, separator); trimmed(text.substr(after, at - after)).empty()) {
      fields.push_back(trimmed(content));
    } else if (at == plain_end && (separator == '\t' || separator == no_separator)) {
      fields.push_back(plain);  // Many programs that write tabs do not quote, so a text may begin with a quotation.
    } else {
      fault = fmt::format("the field that begins with {} goes on after its quotes; within quotes, write \" as \"\"",
                          shown(plain));
    }
    if (fields.size() > most_columns)
      fault = fmt::format("this row has more than the limit of {} fields", most_columns);
    if (!fault.empty() || at == text.size() || text[at] == '\n') return at;
  }
}

/// Whether a spreadsheet would compute it. A number with a sign is none, nor is a sign alone.
bool is_formula(std::string_view text) {
  const std::string plain = folded(text);
  return plain.find_first_of("=+-@") == 0 && plain.find_first_not_of("+-") != none && !parse_any_number(plain);
}

}  // namespace

std::size_t Fields::width() const {
  std::size_t width = size();
  while (width > 0 && (*this)[width - 1].empty()) --width;
  return width;
}

void Fields::push_back(std::string_view field) {
  text_ += field;
  ends_.push_back(text_.size());
}

void Fields::clear() {
  text_.clear();
  ends_.clear();
}

bool Records::next(Fields& fields) {
  while (rest.size() > unread) {
    fields.clear();
    fault.clear();
    std::size_t end = read_record(rest.substr(0, longest_row + 1), separator, fields, fault);
    if (end > longest_row) fault = fmt::format("this row is longer than the limit of {} bytes", longest_row);
    if (!fault.empty()) end = std::min(rest.find('\n'), rest.size());
    line = next_line;
    next_line += counts_rows ? 1 : 1 + std::ranges::count(rest.substr(0, end), '\n');
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (!fault.empty() || fields.width() > 0) return true;
  }
  return false;
}

std::string in_quotes(std::string_view text) {
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field += '"';
}

}  // namespace csv

std::string csv_field(std::string_view text) {
  const std::string field = (csv::is_formula(text) ? "'" : "") + std::string(text);
  const bool is_plain = text.find_first_of(",;|\t\r\n\"") == csv::none && csv::trimmed(text) == text;
  return is_plain ? field : csv::in_quotes(field);
}

}  // namespace troupe::detail
