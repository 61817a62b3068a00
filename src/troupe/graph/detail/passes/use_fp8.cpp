#include <algorithm>

#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/fp8.hpp"

namespace troupe::detail {
namespace {

View flipped(const View& matrix) { return matrix.permuted(std::array{1, 0}); }

/// A factor of a product, as the contiguous matrix that it is or whose transpose it is.
struct Factor {
  Operand matrix;
  bool transposed;  ///< The product sums over the matrix's rows.

  /// Of a view with the summed dimension last.
  explicit Factor(const Operand& operand) : matrix(operand), transposed(!operand.view.contiguous()) {
    if (transposed) matrix.view = flipped(matrix.view);
  }

  bool can_be_rounded() const {
    const Shape& shape = matrix.view.shape;
    return Quantize().reads(matrix.view) && shape[1] % fp8_multiple == 0 &&
           (!transposed || shape[0] % fp8_multiple == 0);
  }
};

/// One `Quantize` to be, with its results.
struct Rounding {
  Operand matrix;
  int position;  ///< Of the instruction that it goes before.
  Quantize op;
  Operand scale, plain, transposed;
};

class Fp8Rewrite {
 public:
  explicit Fp8Rewrite(Program& program) : program_(program), ready_(program.values.size(), -1) {}

  void run() {
    for (int position = 0; Instruction& instruction : program_.instructions) {
      if (const auto* const op = as<Matmul>(instruction.op); op != nullptr && op->fp8) rewrite(instruction, position);
      ++position;
      for (const Operand& output : instruction.outputs) ready_[output.value] = position;
    }
    std::ranges::stable_sort(roundings_, {}, &Rounding::position);
    auto next = roundings_.begin();
    for (int position = 0; Instruction& instruction : std::exchange(program_.instructions, {})) {
      for (; next != roundings_.end() && next->position == position; ++next) emit(*next);
      while (auto copy = transpositions_.extract(position)) program_.instructions.push_back(std::move(copy.mapped()));
      program_.instructions.push_back(std::move(instruction));
      ++position;
    }
    program_.sweep();
  }

 private:
  /// A product that FP8 does not suit stays in bf16, as does a weight's gradient over an odd number of rows.
  void rewrite(Instruction& instruction, int position) {
    const Matmul product = *as<Matmul>(instruction.op);
    std::vector<Operand>& inputs = instruction.inputs;
    const std::array factors{Factor(inputs[0]), Factor({inputs[1].value, flipped(inputs[1].view)})};
    if (!std::ranges::all_of(factors, &Factor::can_be_rounded)) return;
    const auto op = std::make_shared<ScaledMatmul>(product);
    for (int i = 0; i < 2; ++i) {
      const auto [codes, scale] = codes_and_scale(factors[i], product.fp8.value()[i], position);
      inputs[i] = codes;
      inputs.insert(inputs.begin() + static_cast<int>(op->first_scale()) + i, scale);
    }
    inputs[1].view = flipped(inputs[1].view);
    instruction.op = op;
  }

  std::array<Operand, 2> codes_and_scale(const Factor& factor, Fp8 format, int position) {
    const Instruction* const kept = format == Fp8::e4m3 ? dequantizer(factor.matrix) : nullptr;
    if (kept == nullptr) {
      Rounding& rounding = rounding_of(factor.matrix, format, position);
      return {codes(rounding, factor.transposed), rounding.scale};
    }
    const Operand& codes = kept->inputs[0];
    if (!factor.transposed) return {codes, kept->inputs[1]};
    const Operand turned = program_.temporary(flipped(codes.view).type());
    transpositions_.emplace(position,
                            Instruction{Elementwise::copy(DType::u8), {{codes.value, flipped(codes.view)}}, {turned}});
    return {turned, kept->inputs[1]};
  }

  /// What the program computes is rounded at once and for all its products, while it is in the cache; then only its
  /// codes live on. A weight is rounded for each product, so that no copy of the model lives through the step.
  Rounding& rounding_of(const Operand& matrix, Fp8 format, int position) {
    const int at = ready_[matrix.value] >= 0 ? ready_[matrix.value] : position;
    const auto found = std::ranges::find_if(roundings_, [&](const Rounding& each) {
      return each.position == at && each.op.format == format && each.matrix == matrix;
    });
    if (found != roundings_.end()) return *found;
    Rounding& made = roundings_.emplace_back(matrix, at);
    made.op.format = format;
    made.scale = program_.temporary({DType::f32, {}});
    return made;
  }

  /// The `Dequantize` that a matrix is all of the result of, or null.
  const Instruction* dequantizer(const Operand& matrix) const {
    const Instruction* const writer =
        ready_[matrix.value] > 0 ? &program_.instructions[ready_[matrix.value] - 1] : nullptr;
    return writer != nullptr && dequantizes(writer->op) && writer->outputs.front() == matrix ? writer : nullptr;
  }

  Operand codes(Rounding& rounding, bool transposed) {
    Operand& codes = transposed ? rounding.transposed : rounding.plain;
    if (!std::exchange(transposed ? rounding.op.transposed : rounding.op.plain, true)) {
      const View& view = rounding.matrix.view;
      codes = program_.temporary({DType::u8, transposed ? flipped(view).shape : view.shape});
    }
    return codes;
  }

  void emit(const Rounding& rounding) {
    Instruction quantize{std::make_shared<Quantize>(rounding.op), {rounding.matrix}, {rounding.scale}};
    quantize.inputs.push_back(largest_of(rounding.matrix));
    if (rounding.op.plain) quantize.outputs.push_back(rounding.plain);
    if (rounding.op.transposed) quantize.outputs.push_back(rounding.transposed);
    program_.instructions.push_back(std::move(quantize));
  }

  Operand largest_of(const Operand& matrix) {
    const auto found = std::ranges::find(largest_, matrix, &std::pair<Operand, Operand>::first);
    if (found != largest_.end()) return found->second;
    const Operand largest = largest_.emplace_back(matrix, program_.temporary({DType::f32, {}})).second;
    program_.instructions.push_back({std::make_shared<LargestMagnitude>(), {matrix}, {largest}});
    return largest;
  }

  Program& program_;
  std::vector<int> ready_;  ///< For each value, the position behind its writer, or -1.
  std::vector<Rounding> roundings_;
  std::multimap<int, Instruction> transpositions_;  ///< Of frozen codes, by the position that each goes before.
  std::vector<std::pair<Operand, Operand>> largest_;
};

}  // namespace

void use_fp8(Program& program) { Fp8Rewrite(program).run(); }

}  // namespace troupe::detail
