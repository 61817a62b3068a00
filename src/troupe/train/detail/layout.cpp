#include "troupe/train/detail/layout.hpp"

#include <algorithm>
#include <utility>

namespace troupe::detail {
namespace {

template <class T>
constexpr T round_up(T value, T multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Each tensor begins where vector loads and tensor cores want it to, in bf16 too.
std::int64_t append(Layout::Entry& entry, std::int64_t end) {
  entry.offset = end;
  return round_up<std::int64_t>(end + element_count(entry.variable->shape), 128);
}

}  // namespace

BatchLayout::BatchLayout(const Recipe& recipe, std::int64_t samples)
    : inputs(round_up<std::size_t>(targets + (samples * recipe.target.bytes()), 256)),
      bytes(inputs + (samples * recipe.input.bytes())) {}

Layout::Layout(std::vector<Entry> trained, std::vector<Entry> statistics, std::vector<Entry> fixed)
    : trained(std::move(trained)), statistics(std::move(statistics)), fixed(std::move(fixed)) {
  // A small first bucket sets the links to work early; large later ones spend less on latency.
  constexpr std::int64_t largest_bucket = std::int64_t{8} << 20;
  std::int64_t wanted = std::int64_t{1} << 18;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  for (Entry& entry : this->trained) {
    if (end - begin >= wanted) {
      end = round_up(end, Replica::block);
      buckets.push_back({std::exchange(begin, end), end});
      wanted = std::min(4 * wanted, largest_bucket);
    }
    const optim::Optimizer& optimizer = *entry.rule.optimizer;
    end = append(entry, optimizer.by_matrix() ? round_up(end, Replica::block) : end);
    moment_columns = std::max(moment_columns, std::ssize(optimizer.state_names()));
  }
  trained_size = end = round_up(end, Replica::block);
  for (Entry& entry : this->statistics) end = append(entry, end);
  totals = end;
  gradient_size = round_up(totals + 3, Replica::block);
  buckets.push_back({begin, gradient_size});
  for (Entry& entry : this->fixed) end = append(entry, end);
  state_size = end;
}

std::vector<Layout::Entry> Layout::all() const {
  std::vector<Entry> entries = trained;
  entries.insert(entries.end(), statistics.begin(), statistics.end());
  entries.insert(entries.end(), fixed.begin(), fixed.end());
  return entries;
}

std::vector<Layout::Stretch> Layout::stretches(Range range) const {
  std::vector<Stretch> found;
  for (auto entry = trained.begin(); entry != trained.end(); ++entry) {
    const std::int64_t next = entry + 1 == trained.end() ? trained_size : entry[1].offset;
    const Range part{std::max(range.begin, entry->offset), std::min(range.end, next)};
    if (part.size() <= 0) continue;
    if (entry->rule.optimizer->by_matrix()) {
      if (part.begin == entry->offset) found.push_back({entry->rule, entry->offset, entry->variable->shape});
    } else if (!found.empty() && found.back().rule.optimizer == entry->rule.optimizer) {
      found.back().shape[0] += part.size();
    } else {
      found.push_back({entry->rule, part.begin, {part.size()}});
    }
  }
  return found;
}

std::int64_t Layout::cut_before(std::int64_t place) const {
  place -= place % Replica::block;
  const auto around =
      std::ranges::upper_bound(trained, place, {}, [](const Entry& entry) { return entry.range().end; });
  return around != trained.end() && around->rule.optimizer->by_matrix() ? std::min(place, around->offset) : place;
}

}  // namespace troupe::detail
