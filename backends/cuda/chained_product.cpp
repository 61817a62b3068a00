// A product's bias, its addend, the elementwise chain behind it and any measure of that, as one chain
// over the product's tiles.

#include "backends/cuda/hopper_product.hpp"

namespace troupe::cuda {
namespace {

/// An operand of the chain: a matrix that begins so many elements behind an operand of the fused op.
struct ChainOperand {
  Fused::Place place;
  View view;
  std::int64_t shift = 0;

  void* address(const Addresses& at) const {
    return static_cast<std::byte*>(place.address(at)) + (shift * size_of(view.dtype));
  }
};

class ChainBuilder {
 public:
  /// `result` is that of the product, which the chain reads as so many parts side by side.
  ChainBuilder(const Operands& operands, const Fused::Place& result, int parts)
      : operands_(operands),
        result_(result),
        whole_(result.view(operands)),
        shape_{whole_.shape[0], whole_.shape[1] / parts} {
    for (int part = 0; part < parts; ++part) parts_.push_back(load(part_of(result, part)));
  }

  void add(const Fused::Place& place) {
    for (int part = 0; int& term : parts_)
      term = append({Function::add, DType::f32, {term, load(part_of(place, part++))}});
    added_ = true;
  }

  /// From here on the product has the values that it would have in memory.
  void end_product(bool kept) {
    for (int part = 0; int& term : parts_) {
      if (added_) term = append({Function::cast, DType::bf16, {term}});
      if (kept) keep(part_of(result_, part++), term);
    }
  }

  /// False if it does not read the product part by part, or its other operands are not matrices of that shape.
  bool take(const Elementwise& op, const Fused::Member& member) {
    std::vector<int> renamed;
    for (Term term : op.terms) {
      for (int i = 0; i < arity(term.function); ++i) term.arguments[i] = renamed[term.arguments[i]];
      const auto made = term.function == Function::input ? read(member.inputs[term.arguments[0]]) : append(term);
      if (!made) return false;
      renamed.push_back(*made);
    }
    for (std::size_t i = 0; const Fused::Place& output : member.outputs) {
      const auto view = output.view(operands_).reshaped(shape_);
      if (!view) return false;
      keep({output, *view}, renamed[op.results[i++]]);
    }
    return true;
  }

  /// The inputs and then the outputs.
  std::vector<ChainOperand> operands() const {
    std::vector<ChainOperand> all = inputs_;
    all.insert(all.end(), outputs_.begin(), outputs_.end());
    return all;
  }

  TileChain chain(const Fused& fused) const {
    std::vector<View> views;
    for (const ChainOperand& operand : operands()) views.push_back(operand.view);
    TileChain chain{
        .op = op_, .walk = Walk(std::move(views), 8), .sums_columns = as<Reduce>(fused.members.back().op) != nullptr};
    for (const ChainOperand& output : outputs_) chain.measured.push_back(fused.measured[output.place.index]);
    return chain;
  }

 private:
  /// Of a matrix like the product, or of a bias.
  ChainOperand part_of(const Fused::Place& place, int part) const {
    const View all = place.view(operands_);
    const std::int64_t shift = part * shape_[1];
    return {place, {all.dtype, shape_, {all.rank() == 1 ? 0 : whole_.shape[1], 1}, all.offset + shift}, shift};
  }

  std::optional<int> read(const Fused::Place& place) {
    const auto view = place.view(operands_).reshaped(shape_);
    if (!view) return std::nullopt;
    if (!place.is_output) return load({place, *view});
    for (int part = 0; part < std::ssize(parts_); ++part) {
      if (*view == inputs_[part].view) return parts_[part];
    }
    return std::nullopt;
  }

  int append(const Term& term) {
    op_.terms.push_back(term);
    return static_cast<int>(op_.terms.size()) - 1;
  }

  int load(const ChainOperand& operand) {
    inputs_.push_back(operand);
    return append({Function::input, operand.view.dtype, {static_cast<int>(inputs_.size()) - 1}});
  }

  void keep(const ChainOperand& operand, int term) {
    outputs_.push_back(operand);
    op_.results.push_back(term);
  }

  const Operands& operands_;
  Fused::Place result_;
  View whole_;
  Shape shape_;
  bool added_ = false;
  std::vector<int> parts_;  ///< The term of each.
  Elementwise op_;
  std::vector<ChainOperand> inputs_;
  std::vector<ChainOperand> outputs_;
};

}  // namespace

std::optional<Kernel> chained_product(const HopperProduct& product, const Fused& fused, const Operands& operands,
                                      Context& context) {
  const Fused::Place& result = fused.members[product.members() - 1].outputs.front();
  const Fused::Member* const next =
      product.members() < fused.members.size() ? &fused.members[product.members()] : nullptr;
  const auto* const op = next != nullptr ? as<Elementwise>(next->op) : nullptr;
  const View whole = result.view(operands);
  const int parts = op != nullptr && next->outputs.front().view(operands).size() < whole.size() ? 2 : 1;
  if (whole.shape[1] % (std::int64_t{8} * parts) != 0) return std::nullopt;

  ChainBuilder builder(operands, result, parts);
  if (product.bias) builder.add(*product.bias);
  if (product.addend) builder.add(*product.addend);
  builder.end_product(fused.kept[result.index] || op == nullptr);
  if (op != nullptr && !builder.take(*op, *next)) return std::nullopt;
  const std::vector<ChainOperand> all = builder.operands();
  if (all.size() > hopper::ChainOperands::most) return std::nullopt;

  const TileChain chain = builder.chain(fused);
  const View& measure = operands.outputs.back();
  if (chain.sums_columns && (measure.size() * parts != whole.shape[1] || measure.offset % 4 != 0)) return std::nullopt;
  const std::size_t measure_bytes = std::ranges::count(chain.measured, true) > 0 ? measure.type().bytes() : 0;
  const auto launch = product.compile(write_chained_product(product.settings(parts), chain), parts, context);
  return Kernel{[=, &context](const Addresses& at) {
    hopper::ChainOperands given{.measure = measure_bytes > 0 ? static_cast<float*>(at.outputs.back()) : nullptr};
    std::ranges::transform(all, given.operands, [&](const ChainOperand& operand) { return operand.address(at); });
    if (measure_bytes > 0) check(cudaMemsetAsync(given.measure, 0, measure_bytes, context.stream()));
    launch(at, &given);
  }};
}

}  // namespace troupe::cuda
