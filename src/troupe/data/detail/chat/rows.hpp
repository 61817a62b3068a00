#pragma once

#include "troupe/data/detail/chat/chat_corpus.hpp"
#include "troupe/data/detail/chat/packing.hpp"
#include "troupe/data/detail/in_place.hpp"

namespace troupe::detail {

struct RowOptions {
  std::int64_t context = 0;
  bool pack = true;
  std::int64_t most_targets = 0;  ///< For the signature: the most trained tokens in a row of the job's own data.
};

/// Conversations or pairs, in the samples that `PackedRow` describes.
class ChatRows final : public InPlaceDataset {
 public:
  /// Of these records, which are in file order and have something to train on. One that is too long loses its last
  /// turns, or is left out; a note says so, after `notes`. Throws an InputError if none is left.
  static std::shared_ptr<const ChatRows> of(const ChatCorpus& chats, std::span<const std::int64_t> records,
                                            const RowOptions& options, std::vector<std::string> notes = {});

  /// A record, and how many tokens of its first sequence are kept.
  struct Item {
    std::int64_t record = 0;
    std::int64_t length = 0;
  };

  ChatRows(std::shared_ptr<const ChatFile> file, std::vector<Item> items, Packing packing, std::int64_t context,
           std::vector<std::string> notes);

  /// How many conversations or pairs there are.
  std::int64_t items() const { return std::ssize(items_); }

  /// A conversation, or the chosen and the rejected one, by its number in file order.
  std::vector<ChatTokens> sequences(std::int64_t item) const;

  /// Equal for copies.
  std::uint64_t content(std::int64_t item) const { return file_->record(items_[item].record).content; }

  /// The most trained tokens in any row.
  std::int64_t most_targets() const;

  /// How many tokens of a record a row of this length takes; 0 if it is left out.
  static std::int64_t length_within(const ChatCorpus& chats, std::int64_t number, std::int64_t context);

  std::uint64_t fingerprint() const override;
  std::vector<std::string> notes() const override { return notes_; }

  /// Copies are told apart as conversations, not as rows.
  std::optional<data::Identity> identity(std::int64_t /*index*/) const override { return {}; }

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override;

  std::shared_ptr<const ChatFile> file_;
  std::vector<Item> items_;
  Packing packing_;
  std::int64_t context_;
  std::vector<std::string> notes_;
};

/// Rows of padding, for a plan that needs only their sizes.
std::shared_ptr<const data::Dataset> blank_rows(std::int64_t context);

}  // namespace troupe::detail
