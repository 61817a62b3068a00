#include "troupe/train/detail/sharded_program.hpp"

#include <algorithm>
#include <utility>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// How many weights are gathered ahead, and for how many others a group is kept in case it is read again. It is a block
/// or more of a transformer.
std::int64_t window_of(const Layout& layout) { return std::min(layout.trained_size / 16, std::int64_t{1} << 30); }

/// The buckets, with what lies behind the trained parameters apart, since the loss is written long before the rest.
std::vector<Range> gradient_ranges(const Layout& layout) {
  std::vector<Range> ranges = layout.buckets;
  ranges.back().end = layout.trained_size;
  ranges.push_back({layout.trained_size, layout.gradient_size});
  return ranges;
}

bool is_gradient(const Program& program, const Operand& operand) {
  const Value& value = program.values[operand.value];
  return value.kind == Value::Kind::slot_after && value.slot == slot::gradient && operand.view.size() > 0;
}

/// By the end of each range of gradients, the position from which a program leaves it alone. It lacks any that is
/// never touched.
std::map<std::int64_t, int> completions(const Program& program, const Layout& layout) {
  const std::vector<Range> ranges = gradient_ranges(layout);
  std::map<std::int64_t, int> positions;
  for (int position = 1; const Instruction& instruction : program.instructions) {
    for (const auto* const operands : {&instruction.inputs, &instruction.outputs}) {
      for (const Operand& operand : *operands) {
        if (!is_gradient(program, operand)) continue;
        positions[std::ranges::upper_bound(ranges, operand.view.offset, {}, &Range::end)->end] = position;
      }
    }
    ++position;
  }
  return positions;
}

/// Tells, as a program is walked, which groups were read so lately that they are kept.
class RecentGroups {
 public:
  RecentGroups(const WeightGroups& groups, const Layout& layout) : groups_(groups), window_(window_of(layout)) {}

  bool has(int group) const {
    const auto found = last_read_.find(group);
    return found != last_read_.end() &&
           (now_.gathers - found->second.gathers <= 1 || now_.weights - found->second.weights <= window_);
  }

  bool was_ever_read(int group) const { return last_read_.contains(group); }

  void read(int group, bool gathered) {
    if (gathered) now_ = {now_.gathers + 1, now_.weights + groups_.all()[group].size};
    last_read_[group] = now_;
  }

 private:
  struct Clock {
    int gathers = 0;
    std::int64_t weights = 0;
  };

  const WeightGroups& groups_;
  std::int64_t window_;
  Clock now_;
  std::map<int, Clock> last_read_;
};

class Fitting {
 public:
  Fitting(Program program, std::span<const Transfer> order, const WeightGroups& groups, const Layout& layout)
      : order_(order),
        groups_(groups),
        layout_(layout),
        completions_(completions(program, layout)),
        recent_(groups, layout),
        original_(std::exchange(program.instructions, {})),
        result_{std::move(program)},
        reserved_(order.size()),
        read_(order.size()) {
    for (int i = 0; const auto& [group, gradients] : order) {
      const TensorType type = group ? TensorType{groups.all()[*group].dtype, {groups.all()[*group].size}}
                                    : TensorType{DType::f32, {gradients.size()}};
      result_.memory.push_back(result_.program.temporary(type));
      if (!group) reduction_of_[gradients.end] = i;
      ++i;
    }
  }

  ShardedProgram run() && {
    for (int position = 0; Instruction& instruction : original_) {
      for (Operand& input : instruction.inputs) read_gathered(input, position);
      while (started_ < std::ssize(order_) && (started_ < needed_ || may_start_early(position))) start_next();
      stop(needed_);
      for (auto* const operands : {&instruction.inputs, &instruction.outputs}) {
        for (Operand& operand : *operands) redirect_gradient(operand);
      }
      result_.program.instructions.push_back(std::move(instruction));
      ++position;
    }
    draining_ = true;
    while (started_ < std::ssize(order_)) start_next();
    stop(started_);
    result_.stops.push_back({static_cast<int>(result_.program.instructions.size()), started_, started_});
    return std::move(result_);
  }

 private:
  /// A program like the one that the order came from skips no gather. Any other keeps a group longer instead of
  /// skipping far, but for gathers of what has been read before: it may just recompute less.
  void read_gathered(Operand& input, int position) {
    constexpr int most_skipped = 4;
    const auto place = groups_.locate(result_.program, input);
    if (!place) return;
    const auto is_it = [&](int i) { return order_[i].group == place->group; };
    int earlier = needed_ - 1;
    while (earlier >= 0 && !is_it(earlier)) --earlier;
    int later = needed_;
    int skipped = 0;
    for (; !recent_.has(place->group) && later < std::ssize(order_) && !is_it(later) && is_ready(later, position);
         ++later) {
      skipped += order_[later].group && !recent_.was_ever_read(*order_[later].group) ? 1 : 0;
    }
    const bool anew = !recent_.has(place->group) && later < std::ssize(order_) && is_it(later) &&
                      (earlier < 0 || skipped <= most_skipped);
    if (!anew && earlier < 0) {
      throw InputError(
          R"(the model reads other weights for some sizes of micro-batch, so they cannot be fully sharded; )"
          R"(set train.strategy to "sharded")");
    }
    if (anew) needed_ = later + 1;
    recent_.read(place->group, anew);
    read_[anew ? later : earlier] = true;
    input.value = result_.memory[anew ? later : earlier].value;
    input.view.offset = place->offset;
  }

  void redirect_gradient(Operand& operand) {
    if (!is_gradient(result_.program, operand)) return;
    const int transfer = reduction_of_.upper_bound(operand.view.offset)->second;
    reserve(transfer);
    operand.value = result_.memory[transfer].value;
    operand.view.offset -= order_[transfer].gradients.begin;
  }

  bool is_ready(int transfer, int position) const {
    const auto complete = completions_.find(order_[transfer].gradients.end);
    return order_[transfer].group || complete == completions_.end() || complete->second <= position;
  }

  bool may_start_early(int position) const {
    if (!order_[started_].group) return is_ready(started_, position);
    std::int64_t ahead = 0;
    for (int i = needed_; i < started_; ++i) ahead += order_[i].group ? groups_.all()[*order_[i].group].size : 0;
    return ahead == 0 || ahead + groups_.all()[*order_[started_].group].size <= window_of(layout_);
  }

  /// Nothing else waits for a reduction, or for a gather that is not read, so this keeps those to two at a time.
  void start_next() {
    const bool passed_over = (started_ < needed_ || draining_) && !read_[started_];
    if (!order_[started_].group || passed_over) {
      stop(std::exchange(unawaited_[0], unawaited_[1]));
      unawaited_[1] = started_ + 1;
    }
    reserve(started_++);
  }

  /// Gives a transfer its memory from here on, with zeros wherever a reduction's is not written.
  void reserve(int transfer) {
    if (reserved_[transfer]) return;
    reserved_[transfer] = true;
    const Operand& all = result_.memory[transfer];
    const Range range = order_[transfer].gradients;
    Instruction reservation{std::make_shared<Reserve>()};
    std::int64_t written = range.begin;
    const auto zero_up_to = [&](Range next) {
      if (next.begin > written || reservation.outputs.empty()) {
        reservation.outputs.push_back(
            {all.value, {all.view.dtype, {next.begin - written}, {1}, written - range.begin}});
      }
      written = next.end;
    };
    if (!order_[transfer].group && completions_.contains(range.end) && range.end <= layout_.trained_size) {
      for (const Layout::Entry& entry : layout_.trained_within(range)) zero_up_to(entry.range());
    }
    zero_up_to({range.end, range.end});
    result_.program.instructions.push_back(std::move(reservation));
  }

  void stop(int finished) {
    const ShardedProgram::Stop last = result_.stops.empty() ? ShardedProgram::Stop() : result_.stops.back();
    if (last.started == started_ && last.finished >= finished) return;
    auto& instructions = result_.program.instructions;
    result_.stops.push_back({static_cast<int>(instructions.size()), started_, std::max(finished, last.finished)});
    if (finished <= last.finished) return;
    instructions.push_back(
        {std::make_shared<Reserve>(), {result_.memory.begin() + last.finished, result_.memory.begin() + finished}});
  }

  std::span<const Transfer> order_;
  const WeightGroups& groups_;
  const Layout& layout_;
  std::map<std::int64_t, int> completions_;
  RecentGroups recent_;
  std::vector<Instruction> original_;
  ShardedProgram result_;
  std::map<std::int64_t, int> reduction_of_;  ///< By the end of its range.
  std::vector<bool> reserved_;
  std::vector<bool> read_;
  int needed_ = 0;  ///< How many transfers must have finished for the instruction at hand.
  int started_ = 0;
  bool draining_ = false;  ///< No instruction is left.
  std::array<int, 2> unawaited_{};
};

}  // namespace

std::vector<Transfer> order_transfers(const Program& program, const WeightGroups& groups, const Layout& layout) {
  struct Gather {
    int group = 0;
    int needed_at = 0;
  };
  std::vector<Gather> gathers;
  std::multimap<int, Transfer> by_start;
  std::vector<bool> seen(groups.all().size());
  int all_seen_at = 0;  // No reduction comes before this, so any other program finds all its weights in time.
  RecentGroups recent(groups, layout);
  for (int position = 0; const Instruction& instruction : program.instructions) {
    for (const Operand& input : instruction.inputs) {
      const auto place = groups.locate(program, input);
      if (!place) continue;
      const bool anew = !recent.has(place->group);
      recent.read(place->group, anew);
      if (!anew) continue;
      // It starts when the earliest gather is needed that it is at most a window ahead of.
      std::int64_t ahead = groups.all()[place->group].size;
      auto earliest = gathers.rbegin();
      while (earliest != gathers.rend() && earliest + 1 != gathers.rend() &&
             (ahead += groups.all()[earliest->group].size) <= window_of(layout)) {
        ++earliest;
      }
      const int start =
          std::max(gathers.empty() ? 0 : earliest->needed_at, by_start.empty() ? 0 : by_start.rbegin()->first);
      by_start.emplace(start, Transfer{place->group});
      gathers.push_back({place->group, position});
      if (!seen[place->group]) all_seen_at = start;
      seen[place->group] = true;
    }
    ++position;
  }
  const std::map<std::int64_t, int> complete = completions(program, layout);
  for (const Range range : complete.empty() ? std::vector<Range>() : gradient_ranges(layout)) {
    by_start.emplace(std::max(all_seen_at, complete.contains(range.end) ? complete.at(range.end) : 0),
                     Transfer{{}, range});
  }
  std::vector<Transfer> order;
  order.reserve(by_start.size());
  for (const auto& [start, transfer] : by_start) order.push_back(transfer);
  return order;
}

ShardedProgram shard_program(Program program, std::span<const Transfer> order, const WeightGroups& groups,
                             const Layout& layout) {
  return Fitting(std::move(program), order, groups, layout).run();
}

}  // namespace troupe::detail
