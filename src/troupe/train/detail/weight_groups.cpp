#include "troupe/train/detail/weight_groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// From the first to the last trained parameter that an operand reads; empty if it reads none.
Range weights_read(const Program& program, const Operand& operand) {
  const Value& value = program.values[operand.value];
  const View& view = operand.view;
  const bool is_weight =
      value.kind == Value::Kind::slot_before && (value.slot == slot::state || value.slot == slot::compute_copy);
  if (!is_weight || view.size() == 0) return {};
  std::int64_t last = view.offset;
  for (int d = 0; d < view.rank(); ++d) last += (view.shape[d] - 1) * view.strides[d];
  return {view.offset, last + 1};
}

}  // namespace

WeightGroups::WeightGroups(const Layout& layout, std::initializer_list<const Program*> programs) : layout_(layout) {
  std::set<std::pair<DType, const Layout::Entry*>> read;
  for (const Program* const program : programs) {
    for (const Instruction& instruction : program->instructions) {
      for (const Operand& input : instruction.inputs) {
        const Range range = weights_read(*program, input);
        if (range.size() == 0) continue;
        for (const Layout::Entry& entry : layout.trained_within(range)) read.emplace(input.view.dtype, &entry);
      }
    }
  }

  std::map<std::pair<DType, std::int64_t>, WeightGroup> by_bucket;
  for (const auto& [dtype, entry] : read) {
    const auto bucket = std::ranges::upper_bound(layout.buckets, entry->offset, {}, &Range::end);
    const Range padded{entry->offset, entry == &layout.trained.back() ? layout.trained_size : entry[1].offset};
    WeightGroup& group = by_bucket[{dtype, bucket->begin}];
    if (group.runs.empty() || group.runs.back().end != padded.begin) group.runs.push_back(padded);
    group.runs.back().end = padded.end;
    group.dtype = dtype;
    group.size += padded.size();
  }
  for (auto& [key, group] : by_bucket) {
    for (Place place{static_cast<int>(groups_.size())}; const Range run : group.runs) {
      runs_[{group.dtype, run.end}] = {run, place};
      place.offset += run.size();
    }
    groups_.push_back(std::move(group));
  }
}

std::size_t WeightGroups::bytes() const {
  std::size_t bytes = 0;
  for (const WeightGroup& group : groups_) bytes += group.bytes();
  return bytes;
}

std::optional<WeightGroups::Place> WeightGroups::locate(const Program& program, const Operand& operand) const {
  const Range read = weights_read(program, operand);
  if (read.size() == 0) return std::nullopt;
  const auto found = runs_.lower_bound({operand.view.dtype, read.end});
  if (found == runs_.end() || found->first.first != operand.view.dtype || found->second.first.begin > read.begin) {
    throw InputError(fmt::format(R"(the model reads "{}" in another way for some sizes of micro-batch, so its weights )"
                                 R"(cannot be sharded; set train.strategy to "allreduce")",
                                 layout_.trained_within(read).front().name));
  }
  const auto& [run, place] = found->second;
  return Place{place.group, place.offset + read.begin - run.begin};
}

Program WeightGroups::relocate(Program program) const {
  std::vector<std::size_t> starts{0};
  for (const WeightGroup& group : groups_) starts.push_back(starts.back() + group.bytes());
  const int gathered = static_cast<int>(program.values.size());
  program.values.push_back({.kind = Value::Kind::slot_before, .slot = slot::gathered});
  for (Instruction& instruction : program.instructions) {
    for (Operand& input : instruction.inputs) {
      const auto place = locate(program, input);
      if (!place) continue;
      input.value = gathered;
      input.view.offset = static_cast<std::int64_t>(starts[place->group] / size_of(input.view.dtype)) + place->offset;
    }
  }
  return program;
}

}  // namespace troupe::detail
