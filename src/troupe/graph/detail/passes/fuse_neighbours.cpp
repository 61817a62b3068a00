#include <algorithm>

#include "troupe/graph/detail/fused.hpp"
#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/detail/normalization.hpp"
#include "troupe/ops/detail/reduction.hpp"

namespace troupe::detail {
namespace {

/// The settings of a product of two matrices in bf16 or FP8 that gives bf16; null for anything else.
const Matmul* narrow_product(const Instruction& instruction) {
  const auto* const scaled = as<ScaledMatmul>(instruction.op);
  const Matmul* const op = scaled != nullptr ? &scaled->product : as<Matmul>(instruction.op);
  const View& result = instruction.outputs.front().view;
  return op != nullptr && result.rank() == 2 && result.dtype == DType::bf16 ? op : nullptr;
}

/// Whether it finds the largest magnitude of a matrix in bf16, or sums its columns in f32 as a bias's gradient does.
bool is_measure(const Instruction& instruction) {
  const auto* const op = as<Reduce>(instruction.op);
  if (op == nullptr) return as<LargestMagnitude>(instruction.op) != nullptr;
  const View& x = instruction.inputs.front().view;
  return op->kind == Reduce::Kind::sum && x.dtype == DType::bf16 && x.shape[0] == 1 &&
         instruction.outputs.front().view.dtype == DType::f32;
}

bool reads_value(const Instruction& instruction, int value) {
  return std::ranges::count(instruction.inputs, value, &Operand::value) > 0;
}

class NeighbourFusion {
 public:
  NeighbourFusion(Program& program, double least_flops)
      : program_(program), least_flops_(least_flops), reads_(program.values.size()) {
    for (const Instruction& instruction : program.instructions) {
      for (const Operand& input : instruction.inputs) ++reads_[input.value];
    }
  }

  void run() {
    std::vector<Instruction> all = std::exchange(program_.instructions, {});
    for (auto next = all.begin(); next != all.end();) {
      std::vector members{std::move(*next++)};
      take_added_product(members);
      if (are_large_products(members) && next != all.end() && finishes(*next, members.back()))
        members.push_back(std::move(*next++));
      if (next != all.end() && measures(*next, members)) members.push_back(std::move(*next++));
      program_.instructions.push_back(members.size() == 1 ? std::move(members.front())
                                                          : fused_from(std::move(members)));
    }
  }

 private:
  bool writes_temporaries(const Instruction& instruction) const {
    return std::ranges::all_of(instruction.outputs, [&](const Operand& output) {
      return program_.values[output.value].kind == Value::Kind::temporary;
    });
  }

  /// Whether one instruction reads a slot that the other writes.
  bool shares_a_slot(const Instruction& reader, const Instruction& writer) const {
    return std::ranges::any_of(writer.outputs, [&](const Operand& written) {
      const Value& after = program_.values[written.value];
      return after.kind == Value::Kind::slot_after && std::ranges::any_of(reader.inputs, [&](const Operand& read) {
               return program_.values[read.value].slot == after.slot;
             });
    });
  }

  bool are_large_products(std::span<const Instruction> members) const {
    double all = 0;
    for (const Instruction& member : members) {
      if (narrow_product(member) == nullptr || !program_.whole(member.outputs.front())) return false;
      all += flops(member);
    }
    return all >= least_flops_;
  }

  /// If all that the one member adds is another product, as under LoRA, takes that out of the program and puts it
  /// first.
  void take_added_product(std::vector<Instruction>& members) {
    const Matmul* const op = narrow_product(members.front());
    const auto other =
        op != nullptr && op->addend ? movable_product(members.front().inputs.back()) : program_.instructions.end();
    if (other == program_.instructions.end() || !are_large_products(std::array{*other, members.front()})) return;
    members.insert(members.begin(), std::move(*other));
    program_.instructions.erase(other);
  }

  /// The product that writes an operand for this one reader, if it may run later than it does.
  std::vector<Instruction>::iterator movable_product(const Operand& result) {
    auto& done = program_.instructions;
    if (reads_[result.value] != 1 || !program_.whole(result)) return done.end();
    const auto writer = std::ranges::find_if(done.rbegin(), done.rend(), [&](const Instruction& each) {
      return std::ranges::count(each.outputs, result.value, &Operand::value) > 0;
    });
    const Matmul* const op = narrow_product(*writer);
    const bool movable =
        op != nullptr && !op->bias && !op->addend && writer->outputs.front() == result &&
        std::none_of(done.rbegin(), writer, [&](const Instruction& later) { return shares_a_slot(*writer, later); });
    return movable ? std::prev(writer.base()) : done.end();
  }

  /// Whether an instruction takes all of a product's result: as it is, or its two halves as a gate does.
  bool finishes(const Instruction& next, const Instruction& product) const {
    const Operand& result = product.outputs.front();
    if (!reads_value(next, result.value) || !writes_temporaries(next)) return false;
    if (const auto* const loss = as<CrossEntropy>(next.op))
      return next.outputs.size() == 3 && next.inputs.front() == result && reads_[result.value] == 1;
    const std::int64_t size = next.outputs.front().view.size();
    return as<Elementwise>(next.op) != nullptr && (size == result.view.size() || 2 * size == result.view.size());
  }

  /// Whether an instruction measures what the last member alone has written, in a way that a kernel can as it writes.
  bool measures(const Instruction& next, std::span<const Instruction> members) const {
    const Instruction& last = members.back();
    if (!is_measure(next) || !program_.whole(next.inputs.front())) return false;
    const auto& [value, view] = next.inputs.front();
    const bool is_chain = members.size() > 1 && as<Elementwise>(last.op) != nullptr;
    if (as<Reduce>(next.op) != nullptr) {
      const View& first = last.outputs.front().view;
      return (is_chain || as<RowNormGradient>(last.op) != nullptr) && last.outputs.front().value == value &&
             program_.whole(last.outputs.front()) && first.shape.back() == view.shape.back() &&
             std::ranges::none_of(members, [&](const Instruction& member) { return shares_a_slot(member, next); });
    }
    std::int64_t written = 0;
    for (const Operand& output : last.outputs) written += output.value == value ? output.view.size() : 0;
    return (is_chain || as<RowNormOp>(last.op) != nullptr) && written == view.size();
  }

  /// Has a member write its result where the next writes its own, if that one alone reads it and may work in place.
  /// The arena would have seen to that, had they stayed apart.
  void work_in_place(Instruction& member, Instruction& next) {
    Operand& result = member.outputs.front();
    const auto input = std::ranges::find(next.inputs, result.value, &Operand::value);
    if (input == next.inputs.end() || reads_[result.value] != 1 || !program_.whole(*input)) return;
    for (int o = 0; const Operand& output : next.outputs) {
      if (next.op->may_overwrite(static_cast<int>(input - next.inputs.begin()), o++) && program_.whole(output) &&
          output.view.type() == input->view.type()) {
        result.value = input->value = output.value;
        return;
      }
    }
  }

  Instruction fused_from(std::vector<Instruction> members) {
    const auto fused = std::make_shared<Fused>();
    const int measured = is_measure(members.back()) ? members.back().inputs.front().value : -1;
    for (auto member = members.begin(); member != members.end(); ++member) {
      for (const Operand& output : member->outputs) {
        std::ptrdiff_t within = 0;
        for (const Instruction& later : std::span(member + 1, members.end()))
          within += std::ranges::count(later.inputs, output.value, &Operand::value);
        fused->kept.push_back(within == 0 || reads_[output.value] > within);
        fused->measured.push_back(output.value == measured);
      }
    }
    for (std::size_t i = members.size() - 1; i > 0; --i) work_in_place(members[i - 1], members[i]);

    Instruction all{fused};
    for (const Instruction& instruction : members) {
      Fused::Member& member = fused->members.emplace_back(instruction.op);
      for (const Operand& input : instruction.inputs) member.inputs.push_back(place_of(input, all));
      for (const Operand& output : instruction.outputs) {
        member.outputs.push_back({.is_output = true, .index = all.outputs.size()});
        all.outputs.push_back(output);
      }
    }
    return all;
  }

  /// In the latest output so far with which an input's value begins, or else as one more input.
  Fused::Place place_of(const Operand& input, Instruction& all) const {
    for (std::size_t o = all.outputs.size(); o-- > 0 && program_.values[input.value].kind == Value::Kind::temporary;) {
      const Operand& output = all.outputs[o];
      if (output.value == input.value && output.view.offset == 0) return {true, o, input.view};
    }
    all.inputs.push_back(input);
    return {.index = all.inputs.size() - 1};
  }

  Program& program_;
  double least_flops_;
  std::vector<int> reads_;  ///< For each value, how many operands read it.
};

}  // namespace

void fuse_neighbours(Program& program, double least_flops) { NeighbourFusion(program, least_flops).run(); }

}  // namespace troupe::detail
