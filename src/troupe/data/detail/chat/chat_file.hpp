#pragma once

// Conversations as tokens, end to end: the tokens, an index of the records, notes, and a trailer. A token takes as few
// bytes as hold its id and, in the lowest bit, whether it is trained.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "troupe/data/detail/chat/conversation.hpp"

namespace troupe::detail {

class ChatFile {
 public:
  /// Raise it with any change to the file, or to the tokens that a record gives.
  static constexpr std::uint32_t format = 1;

  /// A conversation, or a pair of them.
  struct Record {
    std::int64_t begin = 0;                 ///< In tokens.
    std::array<std::int32_t, 2> lengths{};  ///< The second is 0 unless it is a pair.
    std::int64_t targets = 0;               ///< How many tokens are trained. With none, it has no tokens either.
    std::uint64_t content = 0;              ///< A digest of what leads up to the last answer, whatever the template.
    std::uint32_t file = 0;                 ///< Its number in the corpus.
    std::uint32_t line = 0;

    std::int64_t length() const { return std::int64_t{lengths[0]} + lengths[1]; }
  };

  struct Trailer {
    std::array<char, 8> magic{'T', 'R', 'O', 'U', 'P', 'C', 'H', 'A'};
    std::uint32_t version = format;
    std::uint32_t width = 0;  ///< Bytes of each token.
    std::uint64_t tokens = 0;
    std::uint64_t records = 0;
    std::uint64_t digest = 0;  ///< Of the tokens.
    std::uint64_t check = 0;   ///< Of the index and the notes.
  };

  /// `owner` keeps the bytes alive. Throws an InputError that begins with `origin` if they are damaged.
  ChatFile(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, std::string_view origin);

  std::int64_t size() const { return static_cast<std::int64_t>(trailer_.records); }
  Record record(std::int64_t number) const;

  /// The first `length` tokens of a record's sequence 0 or 1.
  ChatTokens tokens(const Record& record, int sequence, std::int64_t length) const;

  /// Of all sequences, and of which tokens are trained.
  std::uint64_t digest() const { return trailer_.digest; }

  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::uint64_t digest_of_sequences() const;

  std::span<const std::byte> tokens_;
  std::span<const std::byte> index_;
  std::shared_ptr<const void> owner_;
  Trailer trailer_;
  std::vector<std::string> notes_;
};

/// Hands the bytes of a ChatFile to `write`.
class ChatFileWriter {
 public:
  using Write = std::function<void(std::span<const std::byte>)>;

  ChatFileWriter(std::int64_t vocabulary, Write write);

  /// Fills in where the record's tokens lie, and how many are trained.
  void add(ChatFile::Record record, std::span<const ChatTokens> sequences);

  void finish(std::span<const std::string> notes);

 private:
  Write write_;
  ChatFile::Trailer trailer_;
  std::vector<std::byte> tokens_;  ///< Those not yet written.
  std::string index_;
};

}  // namespace troupe::detail
