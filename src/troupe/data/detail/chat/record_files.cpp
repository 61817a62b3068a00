#include "troupe/data/detail/chat/record_files.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/forms.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/table.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/text/json_documents.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::detail {
namespace {

using TakeRecord = std::function<void(ChatRecord)>;

/// Those of `chat_fields` that the table has.
std::vector<std::string> chat_columns(const csv::TableFile& file, ChatKind kind) {
  const csv::Fields names = csv::find_header(file.text, chat_fields(kind)).names;
  std::vector<std::string> present = chat_fields(kind);
  std::erase_if(present, [&](const std::string& field) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (csv::folded(names[i]) == field) return false;
    }
    return true;
  });
  if (present.empty() && kind == ChatKind::prompts) {
    throw InputError(
        fmt::format(R"({}: is neither JSON nor a table with columns such as "prompt" and "answer")", file.origin));
  }
  if (present.empty()) {
    throw InputError(fmt::format(R"({}: is neither JSON nor a table with columns such as "prompt" and "completion", )"
                                 R"("instruction" and "output", or "prompt", "chosen" and "rejected")",
                                 file.origin));
  }
  return present;
}

std::vector<std::string> read_chat_table(const std::filesystem::path& path, ChatKind kind, const std::string& encoding,
                                         const TakeRecord& take) {
  const csv::TableFile file = csv::read_table_file(path, encoding, chat_fields(kind));
  const std::vector<std::string> fields = chat_columns(file, kind);
  const csv::Table table(file, fields, {.keeps_footer = true});  // A prompt may well begin with "Total".
  table.refuse_faults();
  std::vector<std::size_t> columns(fields.size());
  std::ranges::transform(fields, columns.begin(), [&](const std::string& field) { return table.column(field); });
  for (std::size_t row = 0; row < table.rows(); ++row) {
    Json cells;
    for (std::size_t i = 0; i < fields.size(); ++i) cells[fields[i]] = table.cell(row, columns[i]);
    take({.json = cells.dump(), .line = table.line(row), .is_cells = true});
  }
  return table.notes();
}

/// The other columns are not read. They are there as empty fields, so that a message can name them.
void read_chat_parquet(const std::filesystem::path& path, ChatKind kind, const TakeRecord& take) {
  const ParquetFile table(path);
  OrderedJson record = OrderedJson::object();
  std::vector<int> columns;
  for (int number = 0; const ParquetColumn& column : table.columns()) {
    if (std::ranges::count(chat_fields(kind), csv::folded(column.name)) > 0) columns.push_back(number);
    if (number++ < 20) record[column.name] = "";
  }
  if (columns.empty()) take({record.dump(), 1});
  table.read(columns, [&](ParquetReader::Row& row, std::int64_t number) {
    for (std::size_t i = 0; i < row.size(); ++i) record[table.columns()[columns[i]].name] = std::move(row[i]);
    take({record.dump(), number});
  });
}

}  // namespace

std::vector<std::string> read_chat_records(const std::filesystem::path& file, ChatKind kind,
                                           const std::string& encoding, const TakeRecord& take) {
  const std::string extension = extension_of(file);
  if (is_one_of(extension, {".xlsx", ".xlsm"})) return read_chat_table(file, kind, encoding, take);
  if (is_parquet(file)) {
    read_chat_parquet(file, kind, take);
    return {};
  }
  TextReader reader(file, encoding);
  std::string piece = reader.next();
  const bool is_json = is_one_of(extension, {".jsonl", ".ndjson", ".json"}) || piece.empty() || begins_as_json(piece);
  if (!is_json) return read_chat_table(file, kind, encoding, take);

  JsonRecords records(file.string(),
                      [&](std::string_view json, std::int64_t line) { take({std::string(json), line}); });
  for (; !piece.empty(); piece = reader.next()) records.add(piece);
  records.finish();
  if (reader.encoding().starts_with("UTF-")) return {};
  return {fmt::format("read as {}; if that is wrong, set data.encoding or save it as UTF-8", reader.encoding())};
}

}  // namespace troupe::detail
