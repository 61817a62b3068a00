#include "troupe/train/detail/inference.hpp"

#include "troupe/train/detail/forward_pass.hpp"
#include "troupe/train/detail/frozen_memory.hpp"

namespace troupe::detail {

std::unique_ptr<Plan> Inference::compile(const std::function<std::vector<Assignment>()>& function) const {
  Trace trace;
  bind_variables(trace, layout, device);
  return executor.plan(optimize(function()));
}

LoadedModel::LoadedModel(const nn::Module& model, const std::function<Tensor()>& function, Device device)
    : device_(device),
      layout_(frozen_layout(model, function, device)),
      executor_(make_backend(device, {.threads = allowed_cores(), .deterministic = true, .small_kernels = true})) {
  FrozenMemory(executor_, device, ModuleAccess::tree(model).settings->seed).load(layout_);
}

Inference LoadedModel::inference() {
  return {executor_, layout_, device_, [](std::span<const Assignment> assignments) { return optimize(assignments); }};
}

}  // namespace troupe::detail
