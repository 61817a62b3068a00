#include "troupe/data/detail/tables/table_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/header.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/tables/workbook.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::detail::csv {
namespace {

/// An object, or a list of them.
bool begins_as_json(std::string_view text) {
  std::string start(text.substr(0, 256));
  std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\n' || letter == '\t'; });
  return start.starts_with("{\"") || start.starts_with("[{\"");
}

TableFile read_sheet(const std::filesystem::path& path, std::span<const std::string> wanted) {
  const Workbook book(path);
  TableFile best{.origin = path.string()};
  std::size_t most = 0;
  for (std::size_t sheet = 0; sheet < book.sheets() && most < wanted.size(); ++sheet) {
    std::string text = book.as_csv(sheet);
    const std::size_t matches = find_header(text, wanted).matches;
    if (matches <= most && !best.text.empty()) continue;
    most = matches;
    best.text = std::move(text);
    if (book.sheets() > 1) {
      best.notes = {fmt::format("read the sheet {}, and none of the workbook's others", shown(book.name(sheet)))};
    }
  }
  return best;
}

/// As a spreadsheet would save it. Bytes that are no text have no spelling, so they count as missing.
std::string field_of(const nlohmann::ordered_json& value) {
  if (value.is_null() || value.is_binary()) return "";
  if (value.is_boolean()) return value.get<bool>() ? "TRUE" : "FALSE";
  if (value.is_number_float()) return fmt::to_string(value.get<double>());
  return in_quotes(value.is_string() ? value.get_ref<const std::string&>() : value.dump());
}

/// `grown` is called after each row.
TableFile read_parquet_table(const std::filesystem::path& path, std::span<const std::string> wanted,
                             const std::function<void(TableFile&)>& grown) {
  const ParquetFile table(path);
  TableFile file{.origin = path.string(), .places = Places::rows};
  std::vector<int> columns;
  std::vector<std::string> nested;
  for (int number = -1; const ParquetColumn& column : table.columns()) {
    ++number;
    if (column.name.starts_with("__index_level_")) continue;  // Where pandas keeps the numbers of its rows.
    if (!column.is_nested) {
      file.text += (columns.empty() ? "" : ",") + in_quotes(column.name);
      columns.push_back(number);
    } else if (std::ranges::count(wanted, folded(column.name), folded) == 0) {
      nested.push_back(shown(column.name));
    } else {
      throw InputError(fmt::format("{}: column {} holds lists or structs, expected a single value in each row",
                                   file.origin, shown(column.name)));
    }
  }
  if (!nested.empty()) file.notes.push_back("left out, since they hold lists or structs: " + listed(nested));
  table.read(columns, [&](const ParquetReader::Row& row, std::int64_t number) {
    for (std::size_t i = 0; i < row.size(); ++i) (file.text += i == 0 ? '\n' : ',') += field_of(row[i]);
    file.share_read =
        static_cast<double>(number) / static_cast<double>(std::max(number, table.columns()[columns[0]].values));
    grown(file);
  });
  return file;
}

bool is_workbook(const std::filesystem::path& path) { return is_one_of(path.extension().string(), {".xlsx", ".xlsm"}); }

void refuse_json(const TableFile& file) {
  if (!begins_as_json(file.text)) return;
  throw InputError(fmt::format("{}: is JSON, expected a table; save it as CSV, with a header", file.origin));
}

void note_encoding(TableFile& file, const std::string& encoding) {
  if (encoding.starts_with("UTF-") || !file.encoding.empty()) return;
  file.encoding = encoding;
  file.notes.push_back(fmt::format("read as {}; if that is wrong, set data.encoding or save it as UTF-8", encoding));
}

/// `grown` is called after each piece.
TableFile read_in_pieces(const std::filesystem::path& path, const std::string& encoding,
                         const std::function<void(TableFile&)>& grown) {
  TableFile file{.origin = path.string()};
  TextReader reader(path, encoding);
  std::error_code is_pipe;
  const auto size = static_cast<double>(std::filesystem::file_size(path, is_pipe));
  file.text = reader.next();
  refuse_json(file);
  for (std::string piece; !(piece = reader.next()).empty(); grown(file)) {
    file.text += piece;
    if (!is_pipe) file.share_read = std::clamp(static_cast<double>(reader.offset()) / std::max(size, 1.0), 0.0, 1.0);
  }
  note_encoding(file, reader.encoding());
  return file;
}

}  // namespace

TableFile read_table_file(const std::filesystem::path& path, const std::string& encoding,
                          std::span<const std::string> wanted) {
  if (is_workbook(path)) return read_sheet(path, wanted);
  if (is_parquet(path)) {
    return read_parquet_table(path, wanted, [](const TableFile& file) {
      if (file.text.size() <= largest_table) return;
      throw InputError(fmt::format("{}: is larger than the limit of {} bytes", file.origin, largest_table));
    });
  }
  TextFile read = read_text_file(path, largest_table, encoding);
  TableFile file{.origin = path.string(), .text = std::move(read.text)};
  refuse_json(file);
  note_encoding(file, read.encoding);
  return file;
}

void stream_table_file(const std::filesystem::path& path, const std::string& encoding,
                       std::span<const std::string> wanted, const TakeText& take) {
  const auto grown = [&](TableFile& file) {
    if (file.text.size() > longest_row + (longest_row / 2)) take(file, /*is_end=*/false);
  };
  TableFile rest = is_workbook(path)  ? read_sheet(path, wanted)
                   : is_parquet(path) ? read_parquet_table(path, wanted, grown)
                                      : read_in_pieces(path, encoding, grown);
  take(rest, /*is_end=*/true);
}

}  // namespace troupe::detail::csv
