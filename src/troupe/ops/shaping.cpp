#include "troupe/ops/shaping.hpp"

#include <algorithm>
#include <numeric>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe {
namespace detail {
namespace {

std::vector<int> unchanged_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

struct Expand final : ViewOp {
  Shape shape;

  explicit Expand(Shape shape) : shape(std::move(shape)) {}
  std::string name() const override { return "expand"; }

  std::optional<View> view(const View& input, int /*output*/) const override {
    View result{input.dtype, shape, Shape(shape.size()), input.offset};
    const int added = result.rank() - input.rank();
    for (int d = 0; d < input.rank(); ++d) result.strides[added + d] = input.shape[d] == 1 ? 0 : input.strides[d];
    return result;
  }

  std::vector<Tensor> gradient(const Backward& backward) const override {
    const Shape& original = backward.inputs[0].shape();
    const auto added = std::ssize(shape) - std::ssize(original);
    std::vector<int> repeated;
    for (int d = 0; d < std::ssize(shape); ++d) {
      if (d < added || original[d - added] != shape[d]) repeated.push_back(d);
    }
    return {reshape(sum(backward.gradients[0], repeated), original)};
  }
};

struct Split final : ViewOp {
  std::vector<std::int64_t> sizes;
  int dim;

  Split(std::vector<std::int64_t> sizes, int dim) : sizes(std::move(sizes)), dim(dim) {}
  std::string name() const override { return "split"; }

  std::optional<View> view(const View& input, int output) const override {
    View result = input;
    result.shape[dim] = sizes[output];
    result.offset += std::reduce(sizes.begin(), sizes.begin() + output) * input.strides[dim];
    return result;
  }

  std::vector<Tensor> gradient(const Backward& backward) const override {
    std::vector<Tensor> parts(backward.gradients.begin(), backward.gradients.end());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Tensor& part = backward.outputs[i];
      if (!parts[i].defined()) parts[i] = zeros(part.shape(), {part.device(), part.dtype()});
    }
    return {concat(parts, dim)};
  }
};

}  // namespace

std::vector<Tensor> Reshape::gradient(const Backward& backward) const {
  return {reshape(backward.gradients[0], backward.inputs[0].shape())};
}

std::vector<Tensor> Permute::gradient(const Backward& backward) const {
  return {permute(backward.gradients[0], inverse(order))};
}

std::vector<Tensor> Concat::gradient(const Backward& backward) const {
  std::vector<std::int64_t> sizes;
  for (const Tensor& part : backward.inputs) sizes.push_back(part.size(dim));
  return split(backward.gradients[0], sizes, dim);
}

Tensor before_split(std::span<const Tensor> parts) {
  if (!std::ranges::all_of(parts, &Tensor::defined)) return {};
  const Tensor first = before_cast(parts.front());
  const Node& node = node_of(first);
  const auto* const op = as<Split>(node.op);
  if (op == nullptr || op->dim != 0 || op->sizes.size() != parts.size()) return {};
  for (int i = 0; const Tensor& part : parts) {
    if (&node_of(before_cast(part)) != &node || output_of(before_cast(part)) != i++) return {};
  }
  return node.inputs.front();
}

Tensor channels_last(const Tensor& x) {
  std::vector<int> order = unchanged_order(x.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return permute(x, order);
}

Tensor channels_first(const Tensor& x) {
  std::vector<int> order = unchanged_order(x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return permute(x, order);
}

}  // namespace detail

using detail::expect;

Tensor reshape(const Tensor& x, Shape shape) {
  const std::string expected = "a tensor that fills the shape " + to_string(shape);
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    const std::int64_t known = element_count(shape);
    expect(known > 0, "reshape", expected, {x});
    *unknown = x.size() / known;
  }
  expect(element_count(shape) == x.size(), "reshape", expected, {x});
  return shape == x.shape() ? x : detail::apply(detail::Reshape(shape), {x}, {x.dtype(), shape});
}

Tensor flatten(const Tensor& x, int first, int last) {
  if (x.rank() == 0) return reshape(x, {1});
  first = detail::resolve_dim("flatten", first, x.rank());
  last = detail::resolve_dim("flatten", last, x.rank());
  expect(first <= last, "flatten", "its first dimension not to come after its last");
  Shape shape = x.shape();
  shape[first] = element_count(std::span(x.shape()).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(x, shape);
}

Tensor permute(const Tensor& x, std::vector<int> order) {
  for (int& dim : order) dim = detail::resolve_dim("permute", dim, x.rank());
  const std::vector<int> unchanged = detail::unchanged_order(x.rank());
  expect(std::ranges::is_permutation(order, unchanged), "permute", "each dimension once", {x});
  if (order == unchanged) return x;
  return detail::apply(detail::Permute(order), {x}, detail::View::dense(x.type()).permuted(order).type());
}

Tensor transpose(const Tensor& x, int a, int b) {
  std::vector<int> order = detail::unchanged_order(x.rank());
  std::swap(order[detail::resolve_dim("transpose", a, x.rank())], order[detail::resolve_dim("transpose", b, x.rank())]);
  return permute(x, order);
}

Tensor expand(const Tensor& x, Shape shape) {
  for (int d = 1; d <= x.rank() && d <= std::ssize(shape); ++d) {
    if (std::int64_t& size = *(shape.end() - d); size == -1) size = x.size(-d);
  }
  if (shape == x.shape()) return x;
  expect(detail::broadcast_shape("expand", x.shape(), shape) == shape, "expand",
         "a tensor that broadcasts to " + to_string(shape), {x});
  return detail::apply(detail::Expand(shape), {x}, {x.dtype(), shape});
}

std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, int dim) {
  dim = detail::resolve_dim("split", dim, x.rank());
  expect(!sizes.empty() && std::ranges::min(sizes) >= 0 && std::reduce(sizes.begin(), sizes.end()) == x.size(dim),
         "split", "a dimension that the sizes " + to_string(sizes) + " add up to", {x});
  if (sizes.size() == 1) return {x};
  std::vector<TensorType> types(sizes.size(), x.type());
  for (std::size_t i = 0; i < sizes.size(); ++i) types[i].shape[dim] = sizes[i];
  return detail::apply(std::make_shared<detail::Split>(sizes, dim), {x}, std::move(types));
}

Tensor slice(const Tensor& x, int dim, std::int64_t begin, std::int64_t end) {
  const std::int64_t size = x.shape()[detail::resolve_dim("slice", dim, x.rank())];
  expect(0 <= begin && begin <= end && end <= size, "slice",
         "a dimension that holds the range from " + std::to_string(begin) + " to " + std::to_string(end), {x});
  return end - begin == size ? x : split(x, {begin, end - begin, size - end}, dim)[1];
}

Tensor concat(const std::vector<Tensor>& parts, int dim) {
  expect(!parts.empty(), "concat", "at least one tensor");
  dim = detail::resolve_dim("concat", dim, parts.front().rank());
  TensorType type = parts.front().type();
  type.shape[dim] = 0;
  for (const Tensor& part : parts) {
    Shape others = part.shape();
    if (dim < part.rank()) others[dim] = type.shape[dim];
    expect(others == type.shape, "concat", "tensors that differ only along dimension " + std::to_string(dim), parts);
    type.shape[dim] += part.size(dim);
    type.dtype = std::max(type.dtype, part.dtype());
  }
  if (parts.size() == 1) return parts.front();
  std::vector<Tensor> inputs;
  inputs.reserve(parts.size());
  for (const Tensor& part : parts) inputs.push_back(cast(part, type.dtype));
  return detail::apply(detail::Concat(dim), std::move(inputs), type);
}

Tensor unsqueeze(const Tensor& x, int dim) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + detail::resolve_dim("unsqueeze", dim, x.rank() + 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int dim) {
  Shape shape = x.shape();
  dim = detail::resolve_dim("squeeze", dim, x.rank());
  if (shape[dim] == 1) shape.erase(shape.begin() + dim);
  return reshape(x, shape);
}

Tensor stack(const std::vector<Tensor>& parts, int dim) {
  expect(!parts.empty(), "stack", "at least one tensor");
  dim = detail::resolve_dim("stack", dim, parts.front().rank() + 1);
  std::vector<Tensor> layers;
  layers.reserve(parts.size());
  for (const Tensor& part : parts) {
    expect(part.shape() == parts.front().shape(), "stack", "tensors of one shape", {parts.front(), part});
    layers.push_back(unsqueeze(part, dim));
  }
  return concat(layers, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int dim) {
  dim = detail::resolve_dim("unbind", dim, x.rank());
  if (x.size(dim) == 0) return {};
  std::vector<Tensor> parts = split(x, Shape(x.size(dim), 1), dim);
  for (Tensor& part : parts) part = squeeze(part, dim);
  return parts;
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  expect(std::ssize(counts) >= x.rank() && std::ranges::all_of(counts, [](std::int64_t count) { return count >= 0; }),
         "repeat", "a count for each dimension, and none negative", {x});
  Shape sizes = x.shape();
  sizes.insert(sizes.begin(), counts.size() - sizes.size(), 1);
  Shape single;
  Shape copies;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    single.insert(single.end(), {1, sizes[d]});
    copies.insert(copies.end(), {counts[d], sizes[d]});
    sizes[d] = element_count(std::span(copies).last(2));
  }
  return reshape(expand(reshape(x, single), copies), sizes);
}

}  // namespace troupe
