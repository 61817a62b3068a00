#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "troupe/core/detail/file.hpp"
#include "troupe/data/detail/corpus.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// The tokens of a corpus, mapped from a file in the cache.
class TokenFile {
 public:
  /// Makes the file unless the cache has it. Many processes may ask at once.
  static std::shared_ptr<const TokenFile> of(const Corpus& corpus, const data::Tokenizer& tokenizer);

  /// Throws an InputError if the file is damaged.
  explicit TokenFile(const std::filesystem::path& file);

  std::int64_t size() const { return size_; }

  /// Follows from the tokens alone.
  std::uint64_t digest() const { return digest_; }

  /// Writes `count` tokens from `first` on as i32, and `padding` into the rest of the row.
  void fill_row(std::int64_t first, std::int64_t count, std::int32_t padding, std::span<std::byte> row) const;

 private:
  MappedFile mapped_;
  std::size_t width_ = 0;
  std::int64_t size_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace troupe::detail
