#pragma once

#include <memory>

#include "troupe/data/detail/chat/chat_file.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/chat/forms.hpp"
#include "troupe/data/detail/text/corpus.hpp"

namespace troupe::detail {

/// Files of conversations, and their tokens.
struct ChatCorpus {
  /// Above this many bytes of files, the tokens are kept in the cache and mapped. Less is tokenised in a moment.
  static constexpr std::uintmax_t largest_uncached = 4 << 20;

  /// Lists a file, or those in a folder and below it.
  static Corpus files_at(const std::filesystem::path& path, const std::string& encoding);

  /// Tokenises on all cores. Throws one InputError for the faults of a file, with their lines, and one if there
  /// is nothing to train on.
  ChatCorpus(Corpus listed, ChatKind kind, const ChatFormat& format);

  std::string_view noun() const { return kind == ChatKind::chat ? "conversation" : "pair"; }

  /// As in "train.jsonl:12".
  std::string place_of(std::int64_t record) const;

  Corpus corpus;
  ChatKind kind;
  std::shared_ptr<const ChatFile> tokens;
  std::vector<std::int64_t> trainable;  ///< The numbers of the records that have something to train on.
  std::vector<std::string> notes;       ///< On how the files were read, and on the other records.
};

}  // namespace troupe::detail
