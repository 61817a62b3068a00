#pragma once

#include <array>

#include "troupe/graph/detail/op.hpp"

namespace troupe {
struct TensorOrNumber;
}

namespace troupe::detail {

enum class Function : std::uint8_t {
  input,     ///< The operand whose number is the first argument.
  constant,  ///< The term's `constant`.
  cast,
#define TROUPE_FUNCTION(name, ...) name,
#include "troupe/ops/functions.def"
  several  ///< Not a term's, but an op's that is fused from others.
};

/// As functions.def describes them.
enum class Form : std::uint8_t { leaf, unary, binary, comparison, inner2, inner3 };
enum class Domain : std::uint8_t { numbers, floats, fractions, integers };

/// How many earlier terms a term refers to.
constexpr int arity(Form form) {
  return form == Form::leaf ? 0 : form == Form::unary ? 1 : form == Form::inner3 ? 3 : 2;
}
int arity(Function function);

/// The `value` of its entry in functions.def.
std::string_view formula(Function function);

/// One step of an elementwise op. A term of a floating dtype is computed in f32 and any other in i32, and only a cast
/// rounds, wraps or crosses between the two.
struct Term {
  Function function = Function::constant;
  DType dtype = DType::f32;
  std::array<int, 3> arguments{};
  double constant = 0;

  /// Tells 0 from -0, and holds a NaN equal to itself.
  bool operator==(const Term& other) const;
};

/// Computes some terms for each element. All its operands have one shape, and any strides.
struct Elementwise final : Op {
  static constexpr std::size_t max_operands = 24;
  static constexpr std::size_t max_terms = 96;

  Function function = Function::several;
  std::vector<Term> terms;
  std::vector<int> results;  ///< The term that each output holds.

  static std::shared_ptr<const Op> copy(DType dtype);

  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  bool reads(const View& /*view*/) const override { return true; }
  bool writes(const View& /*view*/) const override { return true; }
  bool may_overwrite(int /*input*/, int /*output*/) const override { return true; }
};

/// An entry of functions.def on arguments that it broadcasts and promotes.
Tensor apply_function(Function function, const std::vector<TensorOrNumber>& arguments);

/// A scalar that is known without running anything.
Tensor constant(double value, DType dtype, Device device);

/// What a floating-point tensor was cast from, or else the tensor.
Tensor before_cast(const Tensor& x);

/// Whether every element is known to be 1, as are those of the gradient that a backward pass starts from.
bool is_all_ones(const Tensor& x);

}  // namespace troupe::detail
