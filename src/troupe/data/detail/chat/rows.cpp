#include "troupe/data/detail/chat/rows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/text.hpp"

namespace troupe::detail {
namespace {

void write_row(std::span<const ChatTokens> sequences, std::span<std::byte> input, std::span<std::byte> target) {
  const std::size_t context = target.size() / sizeof(std::int32_t);
  std::vector<std::int32_t> fields(PackedRow::fields * context);
  std::vector<std::int32_t> targets(context, data::padding_target);
  std::size_t at = 0;
  for (std::int32_t number = 0; const auto& [tokens, trained] : sequences) {
    for (std::int32_t position = 0; position < std::ssize(tokens); ++position, ++at) {
      fields[(PackedRow::tokens * context) + at] = tokens[position];
      fields[(PackedRow::positions * context) + at] = position;
      fields[(PackedRow::sequences * context) + at] = number;
      if (position > 0 && trained[position]) targets[at - 1] = tokens[position];
    }
    ++number;
  }
  std::ranges::copy(std::as_bytes(std::span(fields)), input.begin());
  std::ranges::copy(std::as_bytes(std::span(targets)), target.begin());
}

class BlankRows final : public InPlaceDataset {
 public:
  explicit BlankRows(std::int64_t context)
      : InPlaceDataset(65536, {DType::i32, {PackedRow::fields, context}}, {DType::i32, {context}}) {}

 private:
  void write(std::int64_t /*index*/, std::span<std::byte> input, std::span<std::byte> target) const override {
    write_row({}, input, target);
  }
};

/// What fits into a row of a record's first sequence, and how many of the record's targets are left.
struct Fit {
  std::int64_t length = 0;
  std::int64_t targets = 0;
};

/// A conversation is cut only where an answer ends. Half a pair says nothing, so a pair is never cut.
Fit fit_into_row(const ChatFile& file, const ChatFile::Record& record, const RowOptions& options) {
  if (record.length() <= options.context) return {record.lengths[0], record.targets};
  if (record.lengths[1] > 0) return {};
  const std::vector<bool> trained = file.tokens(record, 0, std::min(record.length(), options.context + 1)).trained;
  Fit fit;
  for (std::int64_t end = 1, targets = 0; end <= std::min(record.length(), options.context); ++end) {
    if (!trained[end - 1]) continue;
    ++targets;
    if (end == record.length() || !trained[end]) fit = {end, targets};
  }
  return fit;
}

/// The room that an item takes. It is more than its tokens where a row would else have too many pairs.
std::int64_t room_for(const ChatFile::Record& record, Fit fit, const RowOptions& options) {
  const std::int64_t least = record.lengths[1] > 0 ? (options.context / (most_pairs_in_a_row + 1)) + 1 : 0;
  return std::max(fit.length + record.lengths[1], least);
}

/// The records that are too long in one way.
struct Overlong {
  std::int64_t count = 0;
  std::int64_t first = 0;
  std::int64_t longest = 0;

  void add(std::int64_t number, const ChatFile::Record& record) {
    if (count++ == 0) first = number;
    longest = std::max(longest, record.length());
  }
};

}  // namespace

std::int64_t ChatRows::length_within(const ChatCorpus& chats, std::int64_t number, std::int64_t context) {
  const ChatFile::Record record = chats.tokens->record(number);
  const Fit fit = fit_into_row(*chats.tokens, record, {.context = context});
  return fit.targets > 0 ? fit.length + record.lengths[1] : 0;
}

std::shared_ptr<const ChatRows> ChatRows::of(const ChatCorpus& chats, std::span<const std::int64_t> records,
                                             const RowOptions& options, std::vector<std::string> notes) {
  std::vector<Item> items;
  std::vector<std::int64_t> rooms;
  Overlong cut;
  Overlong left_out;
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
  for (const std::int64_t number : records) {
    const ChatFile::Record record = chats.tokens->record(number);
    const Fit fit = fit_into_row(*chats.tokens, record, options);
    if (fit.targets < record.targets) (fit.targets > 0 ? cut : left_out).add(number, record);
    if (fit.targets == 0) continue;
    items.push_back({number, fit.length});
    rooms.push_back(room_for(record, fit, options));
    tokens += fit.length + record.lengths[1];
    targets += fit.targets;
  }
  if (items.empty()) {
    throw InputError(
        fmt::format("{}: no {} fits into {} tokens; the longest has {}. Raise data.context, or shorten them",
                    chats.corpus.path.string(), chats.noun(), options.context, left_out.longest));
  }

  Packing packing = options.pack ? pack_best_fit(rooms, options.context) : one_in_each_row(std::ssize(items));
  const double filled = static_cast<double>(tokens) / static_cast<double>(packing.rows() * options.context);
  notes.insert(notes.begin(), fmt::format("{} with {} tokens, {} of them trained, in {} of {} with {:.1f}% padding",
                                          counted_noun(std::ssize(items), chats.noun()), tokens, targets,
                                          counted_noun(packing.rows(), "row"), options.context, 100 * (1 - filled)));
  for (const auto& [some, fate] : {std::pair(cut, "cut after the last answer that fits"), {left_out, "left out"}}) {
    if (some.count == 0) continue;
    notes.push_back(fmt::format("too long for data.context, and {}: {} of up to {} tokens, the first at {}", fate,
                                counted_noun(some.count, chats.noun()), some.longest, chats.place_of(some.first)));
  }
  return std::make_shared<ChatRows>(chats.tokens, std::move(items), std::move(packing), options.context,
                                    std::move(notes));
}

ChatRows::ChatRows(std::shared_ptr<const ChatFile> file, std::vector<Item> items, Packing packing, std::int64_t context,
                   std::vector<std::string> notes)
    : InPlaceDataset(packing.rows(), {DType::i32, {PackedRow::fields, context}}, {DType::i32, {context}}),
      file_(std::move(file)),
      items_(std::move(items)),
      packing_(std::move(packing)),
      context_(context),
      notes_(std::move(notes)) {}

std::vector<ChatTokens> ChatRows::sequences(std::int64_t item) const {
  const ChatFile::Record record = file_->record(items_[item].record);
  std::vector<ChatTokens> found{file_->tokens(record, 0, items_[item].length)};
  if (record.lengths[1] > 0) found.push_back(file_->tokens(record, 1, record.lengths[1]));
  return found;
}

std::int64_t ChatRows::most_targets() const {
  const auto targets_of = [&](const Item& item) -> std::int64_t {
    const ChatFile::Record record = file_->record(item.record);
    if (item.length == record.lengths[0]) return record.targets;
    const std::vector<bool> trained = file_->tokens(record, 0, item.length).trained;
    return std::count(trained.begin(), trained.end(), true);
  };
  std::int64_t most = 0;
  for (std::int64_t row = 0; row < size(); ++row) {
    std::int64_t targets = 0;
    for (const std::int64_t item : packing_.row(row)) targets += targets_of(items_[item]);
    most = std::max(most, targets);
  }
  return most;
}

std::uint64_t ChatRows::fingerprint() const {
  std::uint64_t key = derive(file_->digest(), context_);
  key = content_digest(std::as_bytes(std::span(items_)), key);
  key = content_digest(std::as_bytes(std::span(packing_.items)), key);
  return content_digest(std::as_bytes(std::span(packing_.begins)), key);
}

void ChatRows::write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const {
  std::vector<ChatTokens> all;
  for (const std::int64_t item : packing_.row(index)) std::ranges::move(sequences(item), std::back_inserter(all));
  write_row(all, input, target);
}

std::shared_ptr<const data::Dataset> blank_rows(std::int64_t context) { return std::make_shared<BlankRows>(context); }

}  // namespace troupe::detail
