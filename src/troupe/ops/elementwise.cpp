#include "troupe/ops/elementwise.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "troupe/core/error.hpp"
#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/activation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

struct FunctionEntry {
  std::string_view name;
  Form form = Form::leaf;
  Domain domain = Domain::numbers;
  std::string_view formula;
};

const FunctionEntry& entry(Function function) {
  static constexpr FunctionEntry entries[] = {
      {"input"},
      {"constant"},
      {"cast", Form::unary},
#define TROUPE_FUNCTION(name, form, domain, value, ...) {#name, Form::form, Domain::domain, #value},
#include "troupe/ops/functions.def"
  };
  return entries[static_cast<std::size_t>(function)];
}

/// The dtype in which a function of these arguments is computed. Scalar tensors, and after them numbers, count only if
/// they are of a higher kind: integers beside bools, or floats beside either.
DType promote(std::span<const TensorOrNumber> arguments, Domain domain, Device device) {
  DType dtype = DType::boolean;
  DType of_scalars = DType::boolean;
  DType of_numbers = domain == Domain::floats ? DType::f32 : DType::boolean;
  for (const TensorOrNumber& argument : arguments) {
    DType& widest = argument.is_number ? of_numbers : argument.tensor.rank() == 0 ? of_scalars : dtype;
    widest = std::max(widest, argument.is_number ? argument.number_type : argument.tensor.dtype());
  }
  const auto kind = [](DType of) { return is_floating(of) ? 2 : of == DType::boolean ? 0 : 1; };
  if (kind(of_scalars) > kind(dtype)) dtype = of_scalars;
  if (kind(of_numbers) <= kind(dtype)) return dtype;
  return is_floating(of_numbers) ? device.default_float : device.default_int;
}

int add_term(Elementwise& op, const Term& term) {
  op.terms.push_back(term);
  return static_cast<int>(op.terms.size()) - 1;
}

#define TROUPE_DEFINE_unary(name)
#define TROUPE_DEFINE_binary(name)
#define TROUPE_DEFINE_comparison(name)
#define TROUPE_DEFINE_inner2(name) \
  [[maybe_unused]] Tensor name(const Tensor& a, const Tensor& b) { return apply_function(Function::name, {a, b}); }
#define TROUPE_DEFINE_inner3(name)
#define TROUPE_FUNCTION(name, form, ...) TROUPE_DEFINE_##form(name)
#include "troupe/ops/functions.def"

Elementwise conversion(DType from, DType to) {
  Elementwise op;
  op.function = Function::cast;
  op.results = {add_term(op, {Function::input, from})};
  if (from != to) op.results = {add_term(op, {Function::cast, to})};
  return op;
}

}  // namespace

Tensor apply_function(Function function, const std::vector<TensorOrNumber>& arguments) {
  const FunctionEntry& about = entry(function);
  const auto first = std::ranges::find_if(arguments, [](const auto& argument) { return !argument.is_number; });
  expect(first != arguments.end(), about.name, "a tensor among its arguments");
  const Device device = first->tensor.device();
  const DType dtype = promote(std::span(arguments).subspan(function == Function::choose ? 1 : 0), about.domain, device);
  if (about.domain == Domain::fractions && !is_floating(dtype)) return first->tensor;
  const DType computed = is_floating(dtype) ? DType::f32 : DType::i32;

  Shape shape;
  for (const TensorOrNumber& argument : arguments) {
    if (!argument.is_number) shape = broadcast_shape(about.name, shape, argument.tensor.shape());
  }

  Elementwise op;
  op.function = function;
  Term call{.function = function, .dtype = computed};
  std::vector<Tensor> inputs;
  for (int i = 0; const TensorOrNumber& argument : arguments) {
    const Tensor input = !argument.is_number ? argument.tensor : constant(argument.number, computed, device);
    inputs.push_back(expand(input, shape));
    int term = add_term(op, {Function::input, input.dtype(), {i}});
    if (is_floating(input.dtype()) != is_floating(dtype)) term = add_term(op, {Function::cast, computed, {term}});
    call.arguments[i++] = term;
  }
  op.results = {add_term(op, call)};
  const DType result = about.form == Form::comparison ? DType::boolean : dtype;
  if (result < DType::i32) op.results = {add_term(op, {Function::cast, result, {op.results.front()}})};
  return apply(std::move(op), std::move(inputs), {result, shape});
}

int arity(Function function) { return arity(entry(function).form); }

std::string_view formula(Function function) { return entry(function).formula; }

bool Term::operator==(const Term& other) const {
  return function == other.function && dtype == other.dtype && arguments == other.arguments &&
         std::bit_cast<std::uint64_t>(constant) == std::bit_cast<std::uint64_t>(other.constant);
}

std::shared_ptr<const Op> Elementwise::copy(DType dtype) {
  return std::make_shared<Elementwise>(conversion(dtype, dtype));
}

std::string Elementwise::name() const {
  std::string text;
  for (const Term& term : terms) {
    if (arity(term.function) > 0) text += (text.empty() ? "" : "+") + std::string(entry(term.function).name);
  }
  return !text.empty() ? text : terms.front().function == Function::constant ? "fill" : "copy";
}

std::vector<Tensor> Elementwise::gradient(const Backward& backward) const {
  const auto argument = [&](std::size_t i) { return i < backward.inputs.size() ? backward.inputs[i] : Tensor(); };
  const Tensor a = argument(0);
  const Tensor b = argument(1);
  const Tensor c = argument(2);
  const Tensor& y = backward.outputs.front();
  const Tensor& g = backward.gradients.front();
  switch (function) {  // NOLINTBEGIN(bugprone-branch-clone)
#define TROUPE_FUNCTION(name, form, domain, value, ...) \
  case Function::name:                                  \
    return {__VA_ARGS__};
#include "troupe/ops/functions.def"
    default:
      return {g};
  }  // NOLINTEND(bugprone-branch-clone)
}

Tensor constant(double value, DType dtype, Device device) {
  const bool fits = dtype == DType::i32 ? value >= INT32_MIN && value <= INT32_MAX
                                        : dtype != DType::u8 || std::abs(value) <= UINT8_MAX;
  if (!fits) throw InputError(fmt::format("the number {} does not fit into {}", value, name_of(dtype)));
  Elementwise op;
  op.function = Function::constant;
  const DType computed = dtype == DType::i32 ? DType::i32 : DType::f32;
  op.results = {add_term(op, {.dtype = computed, .constant = value})};
  const Tensor scalar = apply(std::move(op), {}, {computed, {}}, device);
  return cast(scalar, dtype);
}

Tensor before_cast(const Tensor& x) {
  const auto* const op = made_by<Elementwise>(x);
  const bool is_cast = op != nullptr && op->function == Function::cast && is_floating(node_of(x).inputs[0].dtype());
  return is_cast ? before_cast(node_of(x).inputs[0]) : x;
}

bool is_all_ones(const Tensor& x) {
  if (made_by<ViewOp>(x) != nullptr) return is_all_ones(node_of(x).inputs.front());
  const auto* const op = made_by<Elementwise>(x);
  return op != nullptr && op->function == Function::constant && op->terms.front().constant == 1;
}

}  // namespace detail

#undef TROUPE_DEFINE_unary
#undef TROUPE_DEFINE_binary
#undef TROUPE_DEFINE_comparison
#undef TROUPE_DEFINE_inner2
#define TROUPE_DEFINE_unary(name) \
  Tensor name(const Tensor& a) { return detail::apply_function(detail::Function::name, {a}); }
#define TROUPE_DEFINE_binary(name)                                 \
  Tensor name(const TensorOrNumber& a, const TensorOrNumber& b) {  \
    return detail::apply_function(detail::Function::name, {a, b}); \
  }
#define TROUPE_DEFINE_comparison(name) TROUPE_DEFINE_binary(name)
#define TROUPE_DEFINE_inner2(name)
#define TROUPE_FUNCTION(name, form, ...) TROUPE_DEFINE_##form(name)
#include "troupe/ops/functions.def"

Tensor where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b) {
  detail::expect(condition.dtype() == DType::boolean, "where", "a bool condition", {condition});
  return detail::apply_function(detail::Function::choose, {condition, a, b});
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : detail::apply(detail::conversion(x.dtype(), dtype), {x}, {dtype, x.shape()});
}

}  // namespace troupe
