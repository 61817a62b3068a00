#include "troupe/train/detail/layout.hpp"

#include <algorithm>
#include <utility>

#include "troupe/graph/detail/plan.hpp"
#include "troupe/ops/detail/packed_weight.hpp"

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

/// Enough that any number of workers gets even shares and each bucket is spread over several, but none so small that
/// its messages and kernels cost more than its bytes.
std::vector<Range> cut_into_shards(const Layout& layout) {
  const std::int64_t all = layout.trained_size;
  const std::int64_t least = std::min<std::int64_t>(all / 12, std::int64_t{1} << 18);
  const std::int64_t size = std::max(Replica::block, std::clamp<std::int64_t>(all / 240, least, std::int64_t{1} << 24));
  const std::int64_t count = (all + size - 1) / size;
  std::vector<Range> shards;
  for (std::int64_t i = 1, begin = 0; i <= count; ++i) {
    const std::int64_t end = layout.cut_before(all / Replica::block * i / count * Replica::block);
    if (end > begin) shards.push_back({std::exchange(begin, end), end});
  }
  return shards;
}

}  // namespace

BatchLayout::BatchLayout(const Recipe& recipe, const BatchSize& size)
    : inputs(round_up<std::size_t>(targets + (size.samples * recipe.target.bytes()), 256)), input_type(recipe.input) {
  input_type.shape.insert(input_type.shape.begin(), size.samples);
  if (recipe.packing) input_type.shape = size.packed.empty() ? recipe.packing.largest(size.samples) : size.packed;
  bytes = inputs + input_type.bytes();
}

std::int64_t Layout::Entry::scales_offset() const {
  return round_up<std::int64_t>(offset + packed_codes(packing.value(), variable->shape).size(), 256) /
         size_of(DType::f32);
}

std::int64_t Layout::Entry::frozen_end() const {
  return packing ? (scales_offset() + packed_scales(variable->shape).size()) * size_of(DType::f32)
                 : range().end * size_of(dtype);
}

Layout::Layout(std::vector<Entry> trained, std::vector<Entry> statistics, std::vector<Entry> unused,
               std::vector<Entry> frozen)
    : trained(std::move(trained)),
      statistics(std::move(statistics)),
      unused(std::move(unused)),
      frozen(std::move(frozen)) {
  // A small first bucket sets the links to work early; large later ones spend less on latency.
  const std::int64_t largest_bucket = plan_options().largest_bucket;
  std::int64_t wanted = std::min(std::int64_t{1} << 18, largest_bucket);
  std::int64_t begin = 0;
  std::int64_t end = 0;
  for (Entry& entry : this->trained) {
    const bool fills_one = end > begin && element_count(entry.variable->shape) >= largest_bucket;
    if (!entry.follows && (end - begin >= wanted || fills_one)) {
      end = round_up(end, Replica::block);
      buckets.push_back({std::exchange(begin, end), end});
      wanted = std::min(4 * wanted, largest_bucket);
    }
    end = append(entry, entry.indivisible() ? round_up(end, Replica::block) : end);
    moment_columns = std::max(moment_columns, std::ssize(entry.rule.optimizer->state_names()));
    ema = entry.rule.ema;
  }
  if (ema > 0) ++moment_columns;
  trained_size = end = round_up(end, Replica::block);
  for (Entry& entry : this->statistics) end = append(entry, end);
  totals = end;
  gradient_size = round_up(totals + 3 + Scalars::most_figures, Replica::block);
  buckets.push_back({begin, gradient_size});
  for (Entry& entry : this->unused) end = append(entry, end);
  common_size = end - trained_size;
  for (Entry& entry : this->frozen) {
    const auto width = static_cast<std::int64_t>(size_of(entry.dtype));
    entry.offset = round_up<std::int64_t>(frozen_bytes / width, 128);
    frozen_bytes = round_up<std::int64_t>(entry.frozen_end(), 256);
  }
  for (std::size_t i = 0; i < this->frozen.size();) {
    const std::span joined = std::span(this->frozen).subspan(i, side_by_side(this->frozen, i));
    i += joined.size();
    if (!joined.front().in_fp8()) continue;
    for (Entry& entry : joined) entry.fp8_scale = frozen_bytes / static_cast<std::int64_t>(sizeof(float));
    frozen_bytes += 256;
  }
  shards = cut_into_shards(*this);
}

std::size_t Layout::side_by_side(std::span<const Entry> entries, std::size_t first) {
  const auto last = std::ranges::adjacent_find(entries.subspan(first), [](const Entry& entry, const Entry& next) {
    return !next.follows || next.offset != entry.range().end || next.channels_last() || next.dtype != entry.dtype ||
           next.packing != entry.packing;
  });
  return std::min<std::size_t>(last - entries.begin() + 1, entries.size()) - first;
}

std::vector<Layout::Entry> Layout::common() const {
  std::vector<Entry> entries = statistics;
  entries.insert(entries.end(), unused.begin(), unused.end());
  return entries;
}

std::span<const Layout::Entry> Layout::trained_within(Range range) const {
  const auto first = std::ranges::upper_bound(trained, range.begin, {}, [](const Entry& e) { return e.range().end; });
  return {first, std::ranges::lower_bound(first, trained.end(), range.end, {}, &Entry::offset)};
}

int Layout::shard_at(std::int64_t place) const {
  return static_cast<int>(std::ranges::upper_bound(shards, place, {}, &Range::end) - shards.begin());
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
  return around != trained.end() && around->indivisible() ? std::min(place, around->offset) : place;
}

}  // namespace troupe::detail
