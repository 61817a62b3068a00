// Drops the values that wait at the peak of memory, those first that cost the least time for each byte. A value's price
// counts the whole chain that it would be computed in, the twins that are already there included. So chains grow
// evenly, and what is kept to the last is small and spread out, as the inputs of a model's blocks are.

#include <algorithm>
#include <queue>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/graph/detail/passes/recompute_schedule.hpp"

namespace troupe::detail {
namespace {

/// A broadcast element counts once.
double bytes_in(std::span<const Operand> operands) {
  double sum = 0;
  for (const auto& [value, view] : operands) {
    auto bytes = static_cast<double>(size_of(view.dtype));
    for (int d = 0; d < view.rank(); ++d) bytes *= view.strides[d] == 0 ? 1 : static_cast<double>(view.shape[d]);
    sum += bytes;
  }
  return sum;
}

/// In the time that one byte takes to move. The ratio is that of an H100 in bf16, for any device: the same job must
/// become the same program wherever it is planned.
double time_of(const Instruction& instruction) {
  constexpr double flops_a_byte = 200;
  if (as<Store>(instruction.op) != nullptr) return 0;
  return std::max(flops(instruction) / flops_a_byte, bytes_in(instruction.inputs) + bytes_in(instruction.outputs));
}

double room_of(const Instruction& instruction) { return bytes_in(instruction.outputs); }

double total_time(const Program& program) {
  double sum = 0;
  for (const Instruction& instruction : program.instructions) sum += time_of(instruction);
  return sum;
}

/// Drops values in the order of their prices.
class CheapestFirst {
 public:
  CheapestFirst(const Program& program, double (*cost_of)(const Instruction&)) : schedule_(program) {
    std::ranges::transform(program.instructions, std::back_inserter(costs_), cost_of);
    for (int position = 0; position < schedule_.cut(); ++position) {
      if (schedule_.held_by(position) > 0) offers_.push(offer_of(position));
    }
  }

  /// The first schedule that meets the budget, or else the smallest. Once chains are long, more of them take more.
  RecomputeSchedule down_to(std::size_t budget) && {
    std::optional best(schedule_);
    while (schedule_.peak() > budget && schedule_.peak() < 2 * best->peak()) {
      // A measure takes a walk over the program, so small values share one.
      if (!drop(std::min(schedule_.peak() - budget, (schedule_.peak() / 64) + 1))) break;
      schedule_.measure();
      if (schedule_.peak() < best->peak()) best.emplace(schedule_);
    }
    return std::move(*best);
  }

 private:
  /// Of two at one price the earlier is dropped, since it waits longer.
  using Offer = std::pair<double, int>;

  Offer offer_of(int position) {
    double cost = 0;
    for (const int each : schedule_.chain_through(position)) cost += costs_[each];
    return {cost / static_cast<double>(schedule_.held_by(position)), position};
  }

  /// At least so many bytes, if there are. Prices only rise, so none is looked at again until it seems the lowest.
  bool drop(std::size_t wanted) {
    std::size_t freed = 0;
    std::vector<Offer> of_no_use;
    while (freed < wanted && !offers_.empty()) {
      const auto [price, position] = offers_.top();
      offers_.pop();
      if (schedule_.held_by(position) == 0) continue;
      if (!schedule_.waits_at_peak(position)) {
        of_no_use.emplace_back(price, position);
      } else if (const Offer now = offer_of(position); now.first > price) {
        offers_.push(now);
      } else {
        freed += schedule_.held_by(position);
        schedule_.drop(position);
      }
    }
    for (const Offer& offer : of_no_use) offers_.push(offer);
    return freed > 0;
  }

  RecomputeSchedule schedule_;
  std::vector<double> costs_;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers_;
};

/// By time, a cheap chain may run through many blocks and tie them together. If the budget is missed, prices in bytes
/// get their turn, since they keep chains short.
RecomputeSchedule best_schedule(const Program& program, std::size_t budget) {
  RecomputeSchedule fastest = CheapestFirst(program, time_of).down_to(budget);
  if (fastest.peak() <= budget) return fastest;
  RecomputeSchedule smallest = CheapestFirst(program, room_of).down_to(budget);
  return smallest.peak() < fastest.peak() ? smallest : fastest;
}

}  // namespace

void recompute(Program& program, std::size_t budget) {
  const double time_before = total_time(program);
  // The peak moves as values are dropped. Cutting there again goes on while it gains a tenth.
  for (std::size_t peak = RecomputeSchedule(program).peak(); peak > budget;) {
    const RecomputeSchedule schedule = best_schedule(program, budget);
    if (schedule.peak() >= peak) break;
    const bool is_last = schedule.peak() > peak - (peak / 10);
    peak = schedule.peak();
    program = schedule.program();
    program.recomputation = (total_time(program) / time_before) - 1;
    if (is_last) break;
  }
}

}  // namespace troupe::detail
