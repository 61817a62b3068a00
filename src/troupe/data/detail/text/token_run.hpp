#pragma once

#include <memory>
#include <span>
#include <vector>

#include "troupe/data/detail/text/token_file.hpp"

namespace troupe::detail {

/// Parts of a file of tokens, in its order, as one run.
class TokenRun {
 public:
  /// Empty.
  explicit TokenRun(std::shared_ptr<const TokenFile> file) : file_(std::move(file)) {}

  static TokenRun whole(const std::shared_ptr<const TokenFile>& file);

  /// Adds the tokens in [begin, end). Those in [end, next) come too if anything is added later.
  void append(std::int64_t begin, std::int64_t end, std::int64_t next);

  std::int64_t size() const { return size_; }
  std::uint64_t fingerprint() const;

  /// Fills `row` with the tokens from place `first` of the run on, as i32.
  void copy(std::int64_t first, std::span<std::byte> row) const;

  /// The first `count` documents, each with its separator, in pieces of at most `longest` tokens.
  std::vector<std::vector<std::int32_t>> first_documents(std::int64_t count, std::int64_t longest) const;

  /// Of each document whose last token it has.
  std::vector<std::uint64_t> document_digests() const;

 private:
  struct Part {
    std::int64_t place = 0;  ///< In the run; the other two are in the file.
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::shared_ptr<const TokenFile> file_;
  std::vector<Part> parts_;
  std::int64_t size_ = 0;
  std::int64_t separator_due_ = 0;
};

}  // namespace troupe::detail
