#include "troupe/data/detail/split.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/permutation.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"

namespace troupe::detail {
namespace {

constexpr std::uint64_t split_key = derive(0, "hold out");

thread_local bool is_first_split_used = false;

/// Beyond this, looking at every sample would hold up each worker's start for minutes.
constexpr std::int64_t most_identified = std::int64_t{1} << 26;

class Subset final : public data::Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> whole, Selection selection, std::vector<std::string> notes)
      : whole_(std::move(whole)), selection_(std::move(selection)), notes_(std::move(notes)) {}

  std::int64_t size() const override { return selection_.size(); }
  data::Sample sample(std::int64_t index) const override { return whole_->sample(selection_[index]); }

  void copy_sample(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    whole_->copy_sample(selection_[index], input, target);
  }

  void copy_augmented(std::int64_t index, std::uint64_t key, std::span<std::byte> input,
                      std::span<std::byte> target) const override {
    whole_->copy_augmented(selection_[index], key, input, target);
  }

  void copy_drawn(data::Draw draw, std::span<std::byte> input, std::span<std::byte> target) const override {
    // Windows of text that shifted would reach into those on the other side.
    if (dynamic_cast<const UnpackedText*>(whole_.get()) != nullptr) return copy_sample(draw.index, input, target);
    draw.index = selection_[draw.index];
    whole_->copy_drawn(draw, input, target);
  }

  data::SampleSource source(std::int64_t index) const override { return whole_->source(selection_[index]); }
  bool costly() const override { return whole_->costly(); }
  std::uint64_t fingerprint() const override { return selection_.fingerprint(whole_->fingerprint()); }
  std::vector<std::string> notes() const override { return notes_; }

  std::optional<data::Identity> identity(std::int64_t index) const override {
    return whole_->identity(selection_[index]);
  }

 private:
  std::shared_ptr<const Dataset> whole_;
  Selection selection_;
  std::vector<std::string> notes_;
};

constexpr std::size_t handful = 32;

/// With a handful of inputs that each recur many times, new data will repeat them too, so copies are no leak.
bool copies_are_its_nature(std::size_t samples, std::size_t distinct) {
  return distinct < handful && samples >= 16 * distinct;
}

/// The copies of one sample.
struct Copies {
  std::int64_t label = 0;  ///< That of the first.
  std::int64_t count = 0;
  bool needed = false;  ///< For training, where some class has no other.
  bool held = false;
};

struct Grouping {
  std::vector<Copies> groups;
  std::vector<std::int64_t> group_of;  ///< By sample.
};

/// For groups that are numbered as they first appear, their turns to be held out. Each draws by its place in its class,
/// so samples that are appended leave the others' order alone.
std::vector<std::int64_t> turns_of_groups(std::span<const data::Identity> samples,
                                          std::span<const std::int64_t> group_of) {
  std::map<std::int64_t, std::uint64_t> seen_of_class;
  std::vector<std::pair<std::uint64_t, std::int64_t>> draws;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (group_of[i] < std::ssize(draws)) continue;
    const std::int64_t label = samples[i].label;
    draws.emplace_back(derive(derive(split_key, label), seen_of_class[label]++), group_of[i]);
  }
  std::ranges::sort(draws);
  std::vector<std::int64_t> turns(draws.size());
  for (std::int64_t turn = 0; turn < std::ssize(draws); ++turn) turns[draws[turn].second] = turn;
  return turns;
}

Grouping group_copies(std::span<const data::Identity> samples) {
  Grouping grouping;
  std::unordered_map<std::uint64_t, std::int64_t> numbers;
  for (const data::Identity& sample : samples) {
    grouping.group_of.push_back(numbers.try_emplace(sample.content, std::ssize(numbers)).first->second);
  }
  const bool ungrouped = copies_are_its_nature(samples.size(), numbers.size());
  if (ungrouped) std::iota(grouping.group_of.begin(), grouping.group_of.end(), 0);
  grouping.groups.resize(ungrouped ? samples.size() : numbers.size());

  // Groups are numbered anew, so that their order is that in which they are held out.
  const std::vector<std::int64_t> turns = turns_of_groups(samples, grouping.group_of);
  std::map<std::int64_t, std::int64_t> last_of_class;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    std::int64_t& number = grouping.group_of[i];
    number = turns[number];
    if (grouping.groups[number].count++ == 0) grouping.groups[number].label = samples[i].label;
    last_of_class[samples[i].label] = std::max(last_of_class[samples[i].label], number);
  }
  for (const auto& [label, number] : last_of_class) grouping.groups[number].needed = true;
  return grouping;
}

/// What rounding takes from one class is given to the next, so that small classes too add up to the fraction.
void hold_out_groups(std::vector<Copies>& groups, double fraction) {
  std::map<std::uint64_t, std::vector<Copies*>> classes;
  for (Copies& group : groups) classes[derive(split_key, group.label)].push_back(&group);
  double owed = 0;
  for (const auto& [order, members] : classes) {
    double share = 0;
    for (const Copies* const group : members) share += fraction * static_cast<double>(group->count);
    owed += share;
    double wanted = std::clamp(owed, std::floor(share), std::ceil(share));
    for (Copies* const group : members) {
      const auto count = static_cast<double>(group->count);
      if (group->needed || count > 2 * wanted) continue;
      group->held = true;
      wanted -= count;
      owed -= count;
    }
  }
  if (std::ranges::any_of(groups, &Copies::held)) return;
  Copies& smallest =
      *std::ranges::min_element(groups, {}, [](const Copies& group) { return std::pair(group.needed, group.count); });
  if (smallest.needed) {
    throw InputError(
        "nothing can be held out, since no class has two samples that differ; add data, or unset data.valid");
  }
  smallest.held = true;
}

Selection all_of(std::size_t samples) {
  std::vector<std::int64_t> numbers(samples);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Selection(std::move(numbers));
}

}  // namespace

std::int64_t Selection::operator[](std::int64_t place) const {
  ensure(place >= 0 && place < size_, "a sample's index lies within its data set");
  return numbers_.empty() ? shuffled(split_key, whole_, begin_ + place) : numbers_[place];
}

std::uint64_t Selection::fingerprint(std::uint64_t whole) const {
  return numbers_.empty() ? derive(derive(whole, begin_), size_) : digest(whole, std::as_bytes(std::span(numbers_)));
}

void use_first_split(bool is_used) { is_first_split_used = is_used; }

bool splits_as_first_edition() { return is_first_split_used || is_first_edition(); }

void check_split(std::int64_t samples, double fraction) {
  if (!(fraction > 0 && fraction < 1)) {
    throw InputError(fmt::format("the fraction to hold out is {}, expected more than 0 and less than 1", fraction));
  }
  if (samples < 2) throw InputError(fmt::format("holding samples out takes at least 2, and the data has {}", samples));
}

Split split_at_random(std::int64_t samples, double fraction) {
  check_split(samples, fraction);
  const auto held = std::clamp<std::int64_t>(std::llround(fraction * static_cast<double>(samples)), 1, samples - 1);
  return {.train = {samples, held, samples - held}, .valid = {samples, 0, held}};
}

Split split_by_class(std::span<const data::Identity> samples, double fraction) {
  if (splits_as_first_edition()) return split_at_random(std::ssize(samples), fraction);
  check_split(std::ssize(samples), fraction);
  auto [groups, group_of] = group_copies(samples);
  hold_out_groups(groups, fraction);
  std::vector<std::int64_t> train;
  std::vector<std::int64_t> valid;
  for (std::int64_t i = 0; i < std::ssize(samples); ++i) (groups[group_of[i]].held ? valid : train).push_back(i);
  Split split{Selection(std::move(train)), Selection(std::move(valid))};
  if (const std::size_t copies = samples.size() - groups.size(); copies > 0) {
    split.notes.push_back(
        fmt::format("{} of {} samples repeat another, and stay on its side of the split", copies, samples.size()));
  }
  return split;
}

std::vector<std::int64_t> find_copies(std::int64_t samples,
                                      const std::function<std::uint64_t(std::int64_t)>& content_of,
                                      std::span<const data::Identity> valid) {
  std::unordered_set<std::uint64_t> held;
  for (const data::Identity& sample : valid) held.insert(sample.content);
  std::unordered_set<std::uint64_t> distinct;
  std::vector<std::int64_t> copies;
  for (std::int64_t i = 0; i < samples; ++i) {
    const std::uint64_t content = content_of(i);
    if (distinct.size() < handful) distinct.insert(content);
    if (held.contains(content)) copies.push_back(i);
  }
  if (copies_are_its_nature(samples, distinct.size())) return {};
  if (std::ssize(copies) == samples) {
    throw InputError(
        "every training sample is also in data.valid, and what is evaluated on is never trained on; give data.valid "
        "other data or a fraction. `troupe eval --data` scores a model on its own training data");
  }
  return copies;
}

Split split_without_copies(std::int64_t samples, const std::function<std::uint64_t(std::int64_t)>& content_of,
                           std::span<const data::Identity> valid) {
  const auto copies = find_copies(samples, content_of, valid);
  std::vector<std::int64_t> kept;
  kept.reserve(samples - copies.size());
  for (std::int64_t i = 0; i < samples; ++i) {
    if (!std::ranges::binary_search(copies, i)) kept.push_back(i);
  }
  Split split{Selection(std::move(kept)), all_of(valid.size())};
  if (!copies.empty()) {
    split.notes.push_back(fmt::format("{} of {} training samples are also in the validation data, and are left out",
                                      copies.size(), samples));
  }
  return split;
}

Split split_without_copies(std::span<const data::Identity> train, std::span<const data::Identity> valid) {
  return split_without_copies(std::ssize(train), [&](std::int64_t i) { return train[i].content; }, valid);
}

std::vector<data::Identity> identities_of(const data::Dataset& samples) {
  std::vector<data::Identity> identities;
  if (samples.size() > most_identified) return identities;
  for (std::int64_t i = 0; i < samples.size(); ++i) {
    const auto identity = samples.identity(i);
    if (!identity) return {};
    identities.push_back(*identity);
  }
  return identities;
}

data::Splits apply_split(const data::Splits& splits, Split split, bool valid_is_apart) {
  std::vector<std::string> notes = splits.train->notes();
  notes.insert(notes.end(), split.notes.begin(), split.notes.end());
  data::Splits result = splits;
  result.train = std::make_shared<Subset>(splits.train, std::move(split.train), std::move(notes));
  if (!valid_is_apart) {
    result.valid = std::make_shared<Subset>(splits.train, std::move(split.valid), std::vector<std::string>());
  }
  return result;
}

data::Splits without_copies_of_valid(const data::Splits& splits) {
  if (is_first_edition() || !splits.valid) return splits;
  const std::vector<data::Identity> train = identities_of(*splits.train);
  if (train.empty()) return splits;
  return apply_split(splits, split_without_copies(train, identities_of(*splits.valid)), /*valid_is_apart=*/true);
}

}  // namespace troupe::detail
