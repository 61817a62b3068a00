#include "troupe/data/detail/text/corpus.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/parquet/parquet_file.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/text/json_documents.hpp"
#include "troupe/data/detail/text_file.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

bool holds_json(const fs::path& file, std::string_view start) {
  return is_one_of(extension_of(file), {".jsonl", ".ndjson", ".json"}) ||
         (!is_first_edition() && begins_as_json(start));
}

bool describes_the_corpus(const fs::path& file) {
  return is_one_of(file.filename().string(), {"dataset_info.json", "dataset_infos.json", "job.toml"}) ||
         (is_one_of(file.stem().string(), {"readme", "license", "licence", "copying"}) &&
          is_one_of(file.extension().string(), {"", ".md", ".markdown", ".rst", ".txt", ".html"}));
}

bool is_named_as_table(const fs::path& file) { return is_one_of(extension_of(file), {".csv", ".tsv"}); }

/// Moves the files that `fit` out of `files`, and names the first few. Empty if there are none.
std::string take_out_files(std::vector<fs::path>& files, const std::function<bool(const fs::path&)>& fit) {
  std::vector<std::string> names;
  const std::size_t count = std::erase_if(files, [&](const fs::path& file) {
    if (!fit(file)) return false;
    if (names.size() < 5) names.push_back(file.filename().string());
    return true;
  });
  const std::string more = count > names.size() ? fmt::format(" and {} more", count - names.size()) : "";
  return fmt::format("{}{}", fmt::join(names, ", "), more);
}

/// The same for all the paths and links to one file.
std::pair<dev_t, ino_t> inode_of(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) {
    throw InputError(fmt::format("{}: cannot be read: {}", file.string(), std::generic_category().message(errno)));
  }
  return {status.st_dev, status.st_ino};
}

/// The column of this name, or else the only one that has it but for letter case and stray spaces.
int column_of_text(const ParquetFile& table, const fs::path& file, const std::string& field) {
  std::vector<std::string> names;
  std::vector<int> alike;
  for (int number = 0; const ParquetColumn& column : table.columns()) {
    if (column.name == field) return number;
    if (csv::folded(column.name) == csv::folded(field)) alike.push_back(number);
    names.push_back(csv::shown(column.name));
    ++number;
  }
  if (alike.size() == 1) return alike[0];
  throw InputError(fmt::format("{}: there is no column {:?} among [{}]; data.text names the one with the text",
                               file.string(), field, csv::listed(names)));
}

void read_parquet_documents(const fs::path& file, const std::string& field,
                            const std::function<void(std::string_view)>& take) {
  const ParquetFile table(file);
  table.read(std::array{column_of_text(table, file, field)}, [&](const ParquetReader::Row& row, std::int64_t number) {
    if (!row[0].is_string() && !row[0].is_null()) {
      table.refuse_row(number, fmt::format("the column {:?} holds {:.40}, expected a string", field,
                                           row[0].is_binary() ? "bytes" : row[0].dump()));
    }
    take(row[0].is_string() ? std::string_view(row[0].get_ref<const std::string&>()) : "");
  });
}

}  // namespace

Corpus::Corpus(fs::path where, std::string text_field, std::string named_encoding, Tables tables)
    : path(std::move(where)), field(std::move(text_field)), encoding(std::move(named_encoding)) {
  std::error_code reported_by_reading;
  const fs::file_status status = fs::status(path, reported_by_reading);
  if (fs::is_other(status)) throw InputError(fmt::format("{}: is not a regular file", path.string()));
  files = fs::is_directory(status) ? files_under(path) : std::vector{path};
  if (files.empty()) throw InputError(fmt::format("{}: holds no files but hidden ones", path.string()));
  if (is_first_edition()) return;

  if (tables == Tables::refused && std::ranges::any_of(files, is_named_as_table)) {
    throw InputError(fmt::format(
        "{}: a table is not running text: {}. Save its texts as JSON Lines, or move it away. To train on it as it is, "
        "commas and all, end its name in .txt",
        path.string(), take_out_files(files, is_named_as_table)));
  }
  if (std::ranges::all_of(files, describes_the_corpus)) return;
  if (const std::string names = take_out_files(files, describes_the_corpus); !names.empty()) {
    notes.push_back("left out as not part of the text: " + names);
  }
}

void Corpus::leave_out(const Corpus& valid) {
  std::set<std::pair<dev_t, ino_t>> held;
  for (const fs::path& file : valid.files) held.insert(inode_of(file));
  const std::string names = take_out_files(files, [&](const fs::path& file) { return held.contains(inode_of(file)); });
  if (files.empty()) {
    throw InputError(fmt::format(
        "{}: all of it is in data.valid, which is never trained on; give data.valid other text or a fraction. "
        "`troupe eval --data` scores a model on its own training text",
        path.string()));
  }
  if (!names.empty()) notes.push_back("left out of training as validation data: " + names);
}

std::uintmax_t Corpus::bytes() const {
  std::uintmax_t total = 0;
  for (const fs::path& file : files) {
    std::error_code reported_by_reading;
    const std::uintmax_t size = fs::file_size(file, reported_by_reading);
    if (!reported_by_reading) total += size;
  }
  return total;
}

bool Corpus::has_json() const {
  return std::ranges::any_of(files, [&](const fs::path& file) {
    return is_parquet(file) || holds_json(file, TextReader(file, encoding).next());
  });
}

std::vector<std::string> Corpus::read(const std::function<void(std::string_view, const fs::path&)>& take,
                                      const std::function<void()>& finish) const {
  std::int64_t empty = 0;
  std::map<std::string, std::int64_t> encodings;
  for (const fs::path& file : files) {
    const auto take_document = [&](std::string_view document) {
      if (document.empty()) {
        ++empty;
      } else {
        take(document, file);
        finish();
      }
    };
    if (is_parquet(file)) {
      read_parquet_documents(file, field, take_document);
      continue;
    }
    TextReader reader(file, encoding);
    std::string piece = reader.next();
    if (piece.empty()) {
      ++empty;
    } else if (holds_json(file, piece)) {
      JsonDocuments records(file.string(), field, take_document);
      for (; !piece.empty(); piece = reader.next()) records.add(piece);
      records.finish();
    } else {
      for (; !piece.empty(); piece = reader.next()) take(piece, file);
      finish();
    }
    if (!reader.encoding().starts_with("UTF-")) ++encodings[reader.encoding()];
  }
  std::vector<std::string> found;
  if (empty > 0) found.push_back("skipped " + counted_noun(empty, "empty document"));
  for (const auto& [name, count] : encodings) {
    found.push_back(fmt::format("read {} as {}{}", counted_noun(count, "file"), name,
                                encoding.empty() ? "; if that is wrong, set data.encoding" : ""));
  }
  return found;
}

std::string counted_noun(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace troupe::detail
