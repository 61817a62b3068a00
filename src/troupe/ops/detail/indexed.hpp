#pragma once

// Irregular kernels are written once, as a body that every back end calls for each index of a grid.
//
// - A body is a plain struct of settings with `TROUPE_PORTABLE void operator()(const Pointers&, Index, Index, Index)`,
//   and is listed in bodies/all.hpp.
// - No two indices write the same element, and none reads what another writes. So the result does not depend on the
//   order of the calls, and what takes several passes is several ops. Only bodies/components.hpp shares elements,
//   through atomic steps that give one result in any order.
// - A GPU gives neighbouring indices to neighbouring threads, so the last should walk along memory.

#include <any>
#include <array>

#include "troupe/graph/detail/backend.hpp"

#ifdef __CUDACC__
#define TROUPE_PORTABLE __host__ __device__
#else
#define TROUPE_PORTABLE
#endif

namespace troupe::detail {

using Index = std::int64_t;

struct Grid {
  Index outer = 1;
  Index middle = 1;
  Index inner = 1;
  Index cost = 1;  ///< About how many elements one call touches.

  constexpr Index size() const { return outer * middle * inner; }
  constexpr Index offset(Index i, Index j, Index k) const { return (((i * middle) + j) * inner) + k; }
};

/// A tensor's shape, with one dimension in the middle.
inline Grid lines_of(const Tensor& x, int dim) {
  const std::span sizes(x.shape());
  return {element_count(sizes.first(dim)), sizes[dim], element_count(sizes.subspan(dim + 1))};
}

/// The operands of a body, each contiguous.
struct Pointers {
  static constexpr std::size_t most = 5;
  const void* inputs[most]{};
  void* outputs[most]{};

  explicit Pointers(const Addresses& at) {
    for (std::size_t i = 0; i < at.inputs.size(); ++i) inputs[i] = at.inputs[i];
    for (std::size_t i = 0; i < at.outputs.size(); ++i) outputs[i] = at.outputs[i];
  }

  template <class T>
  constexpr const T* input(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  constexpr T* output(int i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// It has no gradient but by `with_gradient`.
struct Indexed final : Op {
  std::string label;
  std::any body;
  Grid grid;
  bool updates = false;  ///< The first output begins as the first input, in its memory if nothing else needs that.

  Indexed(std::string label, std::any body, Grid grid) : label(std::move(label)), body(std::move(body)), grid(grid) {}
  std::string name() const override { return label; }
  bool may_overwrite(int input, int output) const override { return updates && input == 0 && output == 0; }
};

/// The tensors that a body writes when it is called for each index.
inline std::vector<Tensor> for_each(Indexed op, std::vector<Tensor> inputs, std::vector<TensorType> types) {
  ensure(inputs.size() <= Pointers::most && types.size() <= Pointers::most, "a body has few operands");
  return apply(std::make_shared<Indexed>(std::move(op)), std::move(inputs), std::move(types));
}

/// As above, for a body with one output.
template <class Body>
Tensor for_each(std::string name, const Body& body, Grid grid, std::vector<Tensor> inputs, TensorType type) {
  return for_each({std::move(name), body, grid}, std::move(inputs), {std::move(type)}).front();
}

}  // namespace troupe::detail
