#include "troupe/data/detail/tables/questions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/preparation.hpp"
#include "troupe/data/detail/tables/samples.hpp"
#include "troupe/data/detail/tables/table_reader.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::uint32_t most_lines = 4'000'000'000;

/// Whether a file of texts is a table, rather than one text a line. A line of prose may well hold a column's name
/// between commas, so under another ending than a table's the header must be beyond doubt.
bool is_table(const TableFile& file, const Schema& schema) {
  if (!schema.text || !schema.text->second.empty() || file.places == Places::rows) return true;
  if (is_one_of(extension_of(file.origin), {".csv", ".tsv", ".xlsx", ".xlsm"})) return true;
  const Header header = find_header(file.text, schema.names(true));
  if (header.matches != 1) return header.matches > 1;
  if (header.below.separator == '\t') return true;
  Records below = header.below;
  Fields row;
  return header.rows_above == 0 && below.next(row) && row.size() == header.names.size();
}

/// Makes a table of each piece of a file.
class Parts {
 public:
  Parts(const Schema& schema, std::span<const std::string> wanted) : schema_(schema), wanted_(wanted) {}

  /// Removes the text that it has used. Before the end, the table may have no rows.
  Table next(TableFile& file, bool is_end) {
    if (!std::exchange(has_begun_, true) && is_table(file, schema_)) {
      TableOptions options = options_for(schema_);
      options.keeps_footer = schema_.text.has_value();  // A text needs nothing beside it, so any may be a question.
      reader_.emplace(file, wanted_, options);
    }
    const std::size_t used = reader_ ? reader_->read(file.text, is_end) : whole_lines(file.text, is_end);
    Table part = !reader_ ? lines_of(file, used) : is_end ? reader_->take_rest() : reader_->take_part();
    file.text.erase(0, used);
    used_ += static_cast<double>(used);
    rows_ += part.rows();
    if (is_end && rows_ == 0) throw InputError(fmt::format("{}: is empty", file.origin));
    if (part.rows() > 0 && part.line(part.rows() - 1) > most_lines) {
      throw InputError(fmt::format("{}: has more than the limit of {} lines; split it", file.origin, most_lines));
    }
    return part;
  }

  std::optional<double> progress(const TableFile& file) const {
    if (!file.share_read) return {};
    return *file.share_read * used_ / (used_ + static_cast<double>(file.text.size()));
  }

 private:
  /// A line that is too long is taken as it is, and refused.
  static std::size_t whole_lines(std::string_view text, bool is_end) {
    const std::size_t end = text.rfind('\n') + 1;
    return is_end || text.size() - end > longest_row ? text.size() : end;
  }

  Table lines_of(const TableFile& file, std::size_t bytes) {
    const std::string_view text = std::string_view(file.text).substr(0, bytes);
    Table lines = Table::of_lines(file, text, schema_.text.value().name, next_line_);
    next_line_ += std::ranges::count(text, '\n');
    return lines;
  }

  const Schema& schema_;
  std::span<const std::string> wanted_;
  bool has_begun_ = false;
  std::optional<TableReader> reader_;  ///< Unset for a text a line.
  std::uint32_t next_line_ = 1;
  std::size_t rows_ = 0;
  double used_ = 0;
};

data::Questions questions_in(const TableFile& file, const Table& table, const Schema& schema,
                             std::unique_ptr<const Inputs> inputs, std::vector<std::string> notes) {
  table.refuse_faults();
  data::Questions questions{
      .samples = make_samples(schema, std::move(inputs), {schema, table.rows()}, std::move(notes)),
      .heading = file.places == Places::rows ? "row" : "line"};
  for (std::size_t row = 0; row < table.rows(); ++row) questions.names.push_back(std::to_string(table.line(row)));
  return questions;
}

/// A file's encoding may show only after its first part.
std::vector<std::string> notes_on(const TableFile& file, const Table& last, const Omissions& omissions,
                                  const Schema& schema) {
  std::vector<std::string> notes = file.notes;
  std::ranges::copy_if(last.notes(), std::back_inserter(notes),
                       [&](const std::string& note) { return std::ranges::count(file.notes, note) == 0; });
  std::ranges::copy(omissions.notes(schema), std::back_inserter(notes));
  return notes;
}

/// Reads a file again from its start, until a part `tells`. A pipe cannot be read again.
void search_parts(const std::filesystem::path& path, const Schema& schema, std::span<const std::string> wanted,
                  const std::function<bool(const Numbers&)>& tells) {
  struct Told : Error {
    using Error::Error;
  };
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return;
  Parts parts(schema, wanted);
  try {
    stream_table_file(path, schema.conventions.encoding, wanted, [&](TableFile& file, bool is_end) {
      const Table part = parts.next(file, is_end);
      if (tells({part, schema.conventions, Source::later})) throw Told("no need to read on");
    });
  } catch (const Told&) {
    return;
  }
}

}  // namespace

data::Questions read_questions(const std::filesystem::path& path, const Schema& schema) {
  const std::vector<std::string> wanted = schema.names(false);
  TableFile file = read_table_file(path, schema.conventions.encoding, wanted);
  const Table table = Parts(schema, wanted).next(file, /*is_end=*/true);
  auto inputs = read_inputs({table, schema.conventions, Source::later}, schema);
  std::vector<std::string> notes = notes_on(file, table, inputs->omissions, schema);
  return questions_in(file, table, schema, std::move(inputs), std::move(notes));
}

void stream_questions(const std::filesystem::path& path, const Schema& schema, std::span<const std::string> keep,
                      const std::function<void(const data::Questions&)>& take) {
  std::vector<std::string> wanted = schema.names(false);
  wanted.insert(wanted.end(), keep.begin(), keep.end());
  Parts parts(schema, wanted);
  OtherParts others{.search = [&](const auto& tells) { search_parts(path, schema, wanted, tells); }};
  Omissions omissions;
  stream_table_file(path, schema.conventions.encoding, wanted, [&](TableFile& file, bool is_end) {
    const Table part = parts.next(file, is_end);
    const bool is_whole = is_end && omissions.rows == 0;
    auto inputs = read_inputs({part, schema.conventions, Source::later, is_whole ? nullptr : &others}, schema);
    omissions += inputs->omissions;
    data::Questions questions =
        questions_in(file, part, schema, std::move(inputs),
                     is_end ? notes_on(file, part, omissions, schema) : std::vector<std::string>());
    for (const std::string& name : keep) {
      const std::size_t column = part.column(name);
      std::vector<std::string>& cells = questions.kept.emplace_back();
      for (std::size_t row = 0; row < part.rows(); ++row) cells.emplace_back(part.cell(row, column));
    }
    questions.progress = is_end ? 1 : parts.progress(file);
    take(questions);
  });
}

}  // namespace troupe::detail::csv
