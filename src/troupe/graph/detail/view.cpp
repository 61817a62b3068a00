#include "troupe/graph/detail/view.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::detail {
namespace {

std::int64_t last_element(const View& view) {
  std::int64_t last = view.offset;
  for (int d = 0; d < view.rank(); ++d) last += (view.shape[d] - 1) * view.strides[d];
  return last;
}

}  // namespace

View View::dense(const TensorType& type) {
  View view{.dtype = type.dtype, .shape = type.shape, .strides = Shape(type.shape.size())};
  std::int64_t stride = 1;
  for (int d = view.rank() - 1; d >= 0; --d) {
    view.strides[d] = stride;
    stride *= std::max<std::int64_t>(view.shape[d], 1);
  }
  return view;
}

bool View::contiguous() const {
  if (size() == 0) return true;
  std::int64_t stride = 1;
  for (int d = rank() - 1; d >= 0; stride *= shape[d--]) {
    if (shape[d] != 1 && strides[d] != stride) return false;
  }
  return true;
}

bool View::overlaps(const View& other) const {
  return size() > 0 && other.size() > 0 && offset <= last_element(other) && other.offset <= last_element(*this);
}

std::optional<View> View::reshaped(const Shape& new_shape) const {
  View result = dense({dtype, new_shape});
  result.offset = offset;
  if (contiguous()) return result;

  // From the inside out, each new dimension has to lie within one evenly spaced run of the old ones.
  View runs = *this;
  coalesce({&runs, 1});
  int run = runs.rank() - 1;
  std::int64_t taken = 1;
  for (int d = result.rank() - 1; d >= 0; --d) {
    if (taken == runs.shape[run] && run > 0 && new_shape[d] != 1) --run, taken = 1;
    result.strides[d] = runs.strides[run] * taken;
    taken *= new_shape[d];
    if (runs.shape[run] % taken != 0) return std::nullopt;
  }
  return result;
}

View View::permuted(std::span<const int> order) const {
  View result = *this;
  for (int d = 0; d < rank(); ++d) {
    result.shape[d] = shape[order[d]];
    result.strides[d] = strides[order[d]];
  }
  return result;
}

std::vector<int> View::memory_order() const {
  std::vector<int> order(rank());
  std::iota(order.begin(), order.end(), 0);
  if (!contiguous()) std::ranges::stable_sort(order, std::greater(), [&](int d) { return strides[d]; });
  return order;
}

std::vector<int> inverse(std::span<const int> order) {
  std::vector<int> result(order.size());
  for (int d = 0; d < std::ssize(order); ++d) result[order[d]] = d;
  return result;
}

void coalesce(std::span<View> views) {
  const Shape shape = views.front().shape;
  int kept = 0;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (shape[d] == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(views, [&](const View& view) {
                         return view.strides[kept - 1] == view.strides[d] * shape[d];
                       });
    if (!joins) ++kept;
    for (View& view : views) {
      view.shape[kept - 1] = joins ? view.shape[kept - 1] * shape[d] : shape[d];
      view.strides[kept - 1] = view.strides[d];
    }
  }
  for (View& view : views) {
    view.shape.resize(kept);
    view.strides.resize(kept);
    if (kept == 0) view.shape = view.strides = {1};
  }
}

}  // namespace troupe::detail
