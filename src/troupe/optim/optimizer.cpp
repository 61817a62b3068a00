#include "troupe/optim/optimizer.hpp"

#include <fmt/ranges.h>

#include "troupe/ops/detail/arguments.hpp"

namespace troupe::optim {

Tensor Optimizer::update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                         const Progress& progress) const {
  const std::vector<std::string> names = state_names();
  detail::expect(state.size() == names.size(), "update",
                 fmt::format("a tensor of state for each of [{}], not {}", fmt::join(names, ", "), state.size()));
  detail::expect(gradient.shape() == parameter.shape(), "update", "a parameter and a gradient of its shape",
                 {parameter, gradient});
  for (const Tensor& kept : state) {
    detail::expect(kept.shape() == parameter.shape(), "update", "a parameter and state of its shape",
                   {parameter, kept});
  }
  return updated(parameter, gradient, state, progress);
}

}  // namespace troupe::optim
