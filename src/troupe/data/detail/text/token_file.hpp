#pragma once

// A file of tokens, as docs/text.md lays it out: the tokens, an index of the documents, notes, and a trailer.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/detail/file.hpp"

namespace troupe::detail {

/// The tokens of a corpus, mapped from a file.
class TokenFile {
 public:
  /// Raise it with any change to the file, or to the tokens that a corpus gives.
  static constexpr std::uint32_t format = 3;

  /// Up to this size, reading a corpus or its tokens whole costs too little to avoid.
  static constexpr std::uintmax_t small = 64 << 20;

  /// The digest of the tokens takes this many bytes at a time.
  static constexpr std::size_t block = 1 << 20;

  struct IndexEntry {
    std::int64_t end = 0;
    std::uint64_t digest = 0;
  };

  struct Trailer {
    std::uint64_t documents = 0;
    std::uint64_t separator = 0;  ///< How many tokens lie between two documents.
    std::uint64_t check = 0;      ///< Of the index and the notes, with the separator as its seed.
    std::array<char, 8> magic{'T', 'R', 'O', 'U', 'P', 'T', 'O', 'K'};
    std::uint32_t version = format;
    std::uint32_t width = 0;  ///< Bytes of each token: 1, 2 or 4.
    std::uint64_t count = 0;
    std::uint64_t digest = 0;
  };

  struct Document {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::int64_t next = 0;     ///< Beyond the separator that follows it, if one does.
    std::uint64_t digest = 0;  ///< Equal for copies.
  };

  /// Throws an InputError if the file is damaged, or of another format.
  explicit TokenFile(const std::filesystem::path& file);

  std::int64_t size() const { return static_cast<std::int64_t>(trailer_.count); }

  /// Follows from the tokens alone.
  std::uint64_t digest() const { return trailer_.digest; }

  std::int64_t documents() const { return static_cast<std::int64_t>(trailer_.documents); }
  Document document(std::int64_t number) const;

  /// Those of `Corpus::read`.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Fills `row` with the tokens from `first` on, as i32.
  void copy(std::int64_t first, std::span<std::byte> row) const;

 private:
  IndexEntry entry(std::int64_t number) const;

  MappedFile mapped_;
  Trailer trailer_;
  std::vector<std::string> notes_;
};

}  // namespace troupe::detail
