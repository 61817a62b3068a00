#include "troupe/data/detail/tokenizer/tokenizer_files.hpp"

#include <fmt/format.h>

#include <sstream>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tokenizer/characters.hpp"
#include "troupe/data/detail/tokenizer/tokenizer_class.hpp"

namespace troupe::detail {
namespace {

/// Without the space at their ends, and without empty lines at the end of the file.
std::vector<std::string> lines_of_vocabulary(const std::filesystem::path& file) {
  constexpr std::size_t most_lines = 1 << 22;
  std::istringstream text(read_tokenizer_file(file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    if (lines.size() == most_lines) {
      throw InputError(fmt::format("{}: has more than the limit of {} lines", file.string(), most_lines));
    }
    lines.push_back(line.substr(0, line.size() - tokenizing::trailing_space(line)));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

Json word_piece_of(const std::filesystem::path& file) {
  Json ids = Json::object();
  for (std::size_t id = 0; const std::string& name : lines_of_vocabulary(file)) ids[name] = id++;
  if (ids.empty()) throw InputError(file.string() + ": is empty");
  return {{"type", "WordPiece"}, {"vocab", std::move(ids)}};
}

Json bpe_of(const std::filesystem::path& vocabulary, const std::filesystem::path& merges) {
  std::vector<std::string> pairs = lines_of_vocabulary(merges);
  std::erase_if(pairs, [](const std::string& line) { return line.empty() || line.starts_with("#version"); });
  return {
      {"type", "BPE"}, {"vocab", parse_json(read_tokenizer_file(vocabulary), vocabulary.string())}, {"merges", pairs}};
}

}  // namespace

std::string read_tokenizer_file(const std::filesystem::path& file) {
  std::string text = decode_text(read_file(file, 64 << 20), file.string());
  if (text.starts_with("version https://git-lfs")) {
    throw InputError(file.string() + ": is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  }
  return text;
}

Json tokenizer_of_older_files(const std::filesystem::path& folder) {
  std::error_code absent;
  const auto has = [&](const char* name) { return std::filesystem::exists(folder / name, absent); };
  const std::string_view model = model_of_class(settings_in(folder));
  Json root{{"version", "1.0"}};
  if (model == "WordPiece" && has("vocab.txt")) {
    root["model"] = word_piece_of(folder / "vocab.txt");
  } else if (model == "BPE" && has("vocab.json") && has("merges.txt")) {
    root["model"] = bpe_of(folder / "vocab.json", folder / "merges.txt");
  } else {
    const char* const why = has("vocab.txt")
                                ? ", and its tokenizer_class or model_type is not BERT's, whose vocab.txt is read"
                                : ", nor BERT's vocab.txt, nor RoBERTa's vocab.json and merges.txt";
    throw InputError(
        fmt::format("{}: has no tokenizer.json{}; transformers writes one with "
                    "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)",
                    folder.string(), why));
  }
  return root;
}

}  // namespace troupe::detail
