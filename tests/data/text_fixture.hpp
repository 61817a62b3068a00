#pragma once

#include <zlib.h>

#include "tests/core/fixtures.hpp"
#include "tests/core/variables.hpp"
#include "tests/data/tokenizer_cases.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/data/detail/text/keys.hpp"
#include "troupe/data/text.hpp"

namespace troupe::test {

/// A folder of text, and a cache of its own.
class Text : public testing::Test {
 protected:
  using Path = std::filesystem::path;
  using Tokens = std::vector<std::int32_t>;

  Text() { variables.set("XDG_CACHE_HOME", cache.path()); }
  void TearDown() override { detail::use_edition(detail::latest_edition); }

  /// Each sample as "input>target", with _ for a padded input and ? for a padded target.
  static std::vector<std::string> windows(const data::Dataset& dataset, std::optional<std::uint64_t> epoch_key = {}) {
    std::vector<std::string> all(dataset.size());
    for (std::int64_t index = 0; std::string& shown : all) {
      data::Sample sample = dataset.sample(index);
      if (epoch_key) dataset.copy_drawn({index, 0, *epoch_key}, sample.input.bytes(), sample.target.bytes());
      for (const int token : sample.input.values<std::int32_t>()) shown += token == 0 ? '_' : static_cast<char>(token);
      shown += '>';
      for (const int token : sample.target.values<std::int32_t>()) shown += token < 0 ? '?' : static_cast<char>(token);
      ++index;
    }
    return all;
  }

  /// The tokens of a data set whose samples follow one another.
  static Tokens tokens_in(const data::Dataset& dataset) {
    Tokens tokens{dataset.sample(0).input.values<std::int32_t>()[0]};
    for (std::int64_t index = 0; index < dataset.size(); ++index) {
      const data::Sample sample = dataset.sample(index);
      const auto targets = sample.target.values<std::int32_t>();
      tokens.insert(tokens.end(), targets.begin(), targets.end());
    }
    std::erase(tokens, data::padding_target);
    return tokens;
  }

  /// The same, where tokens are bytes.
  static std::string text_in(const data::Dataset& dataset) { return data::Tokenizer().decode(tokens_in(dataset)); }

  Tokens tokens(const Path& path, std::int64_t context = 2) const {
    return tokens_in(*data::text({.path = path, .context = context, .tokenizer = bpe}).train);
  }

  std::string fault(const std::string& name, const std::string& content) const {
    return refusal([&] { data::text({.path = folder.write(name, content), .context = 3}); });
  }

  /// Adds a member to a gzip file.
  Path append_gzipped(const std::string& name, std::string_view content) const {
    Path file = folder.path() / name;
    gzFile out = gzopen(file.c_str(), "ab");
    gzwrite(out, content.data(), content.size());
    gzclose(out);
    return file;
  }

  std::vector<Path> cached(const std::string& extension = ".tokens") const {
    std::vector<Path> files(std::filesystem::directory_iterator(cache.path() / "troupe/tokens"), {});
    std::erase_if(files, [&](const Path& file) { return file.extension() != extension; });
    return files;
  }

  Config job(const std::string& keys) const { return Config::parse(keys, folder.path() / "job.toml"); }

  ScratchFolder folder;
  ScratchFolder cache;
  Variables variables;
  data::Tokenizer bpe = small_tokenizer("like GPT-2");
};

}  // namespace troupe::test
