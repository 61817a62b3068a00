#include "troupe/data/detail/corpus.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;
using Take = std::function<void(std::string_view)>;

constexpr std::size_t longest_line = 64 << 20;

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

/// Some of these would otherwise pass for text.
void refuse_other_formats(const fs::path& file, std::string_view bytes) {
  constexpr std::pair<std::string_view, std::string_view> formats[] = {
      {"\x1F\x8B", "is gzipped; unpack it first"},
      {"\x28\xB5\x2F\xFD", "is packed with zstd; unpack it first"},
      {"\xFD\x37zXZ", "is packed with xz; unpack it first"},
      {"BZh91AY&SY", "is packed with bzip2; unpack it first"},
      {"PK\3\4", "is a zip archive or an office document; unpack it, or save it as plain text"},
      {"PAR1\x15", "is Parquet; save it as JSON Lines"},
      {"%PDF-", "is a PDF document; save it as plain text"},
      {"{\\rtf1", "is an RTF document; save it as plain text"},
      {"version https://git-lfs", "is a Git LFS pointer; fetch the file itself with `git lfs pull`"}};
  for (const auto& [start, what] : formats) {
    if (bytes.starts_with(start)) throw InputError(fmt::format("{}: {}", file.string(), what));
  }
}

/// Gathers pieces of text into lines, and hands on the document in each.
class JsonLines {
 public:
  JsonLines(const fs::path& file, const std::string& field, Take take)
      : origin_(file.string()), field_(field), take_(std::move(take)) {}

  void add(std::string_view piece) {
    while (!piece.empty()) {
      const std::size_t end = std::min(piece.find('\n'), piece.size());
      line_ += piece.substr(0, end);
      if (line_.size() > longest_line)
        refuse(fmt::format("the line is longer than the limit of {} bytes", longest_line));
      if (end < piece.size()) end_line();
      piece.remove_prefix(std::min(end + 1, piece.size()));
    }
  }

  void end_line() {
    std::string_view line = line_;
    if (line.starts_with("\uFEFF")) line.remove_prefix(3);  // Where files have been joined.
    line = trimmed(line);
    if (!line.empty()) {
      if (line[0] != '{' || line == "{") {
        refuse(fmt::format("expected JSON Lines: in each line a whole object, as in {{{:?}: \"...\"}}", field_));
      }
      const Json object = parse_json(line, origin_, number_);
      const Json& text = field_of(object);
      if (!text.is_string() && !text.is_null()) {
        refuse(fmt::format("the field {:?} holds {:.40}, expected a string", field_, text.dump()));
      }
      if (text.is_string()) take_(text.get_ref<const std::string&>());
    }
    line_.clear();
    ++number_;
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("{}:{}: {}", origin_, number_, cause));
  }

  const Json& field_of(const Json& object) const {
    if (object.contains(field_)) return object[field_];
    std::vector<std::string> names;
    std::vector<const Json*> alike;
    for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
      if (names.size() < 20) names.push_back(fmt::format("{:.40?}", name));
      if (lower_case(trimmed(name)) == lower_case(trimmed(field_))) alike.push_back(&value);
    }
    if (alike.size() != 1) {
      refuse(fmt::format("there is no field {:?} among [{}]; data.text names the one with the text", field_,
                         fmt::join(names, ", ")));
    }
    return *alike[0];
  }

  std::string origin_;
  const std::string& field_;
  Take take_;
  std::string line_;
  std::int64_t number_ = 1;
};

}  // namespace

bool is_json_lines(const fs::path& file) {
  return is_one_of(file.extension().string(), {".jsonl", ".ndjson", ".json"});
}

Corpus::Corpus(fs::path where, std::string text_field) : path(std::move(where)), field(std::move(text_field)) {
  std::error_code reported_by_reading;
  files = fs::is_directory(path, reported_by_reading) ? files_under(path) : std::vector{path};
  if (files.empty()) throw InputError(fmt::format("{}: holds no files but hidden ones", path.string()));
}

void Corpus::read(const std::function<void(std::string_view, const fs::path&)>& take,
                  const std::function<void()>& finish) const {
  for (const fs::path& file : files) {
    const MappedFile mapped(file, MappedFile::Access::whole);
    refuse_other_formats(file, mapped.text());
    if (is_json_lines(file)) {
      JsonLines lines(file, field, [&](std::string_view document) {
        take(document, file);
        finish();
      });
      decode_text(mapped.text(), file.string(), [&](std::string_view piece) { lines.add(piece); });
      lines.end_line();
    } else {
      decode_text(mapped.text(), file.string(), [&](std::string_view piece) { take(piece, file); });
      finish();
    }
  }
}

}  // namespace troupe::detail
