#pragma once

// The state of LibTorch's own optimizers is saved under PyTorch's names, as in "head.weight.exp_avg". That of any other
// is what its `save` writes, as the bytes of one tensor, "archive".

#include <torch/optim/optimizer.h>

#include "adapters/libtorch/tensors.hpp"

namespace troupe::libtorch::detail {

/// Throws an InputError unless all of the optimizer's state can be saved.
void expect_savable(const torch::optim::Optimizer& optimizer);

/// `parameters` are those that it trains.
NamedTensors save_state(const torch::optim::Optimizer& optimizer, const Tensors& parameters);

/// Fills a new optimizer. A state that does not fit is an InputError.
void load_state(torch::optim::Optimizer& optimizer, const Tensors& parameters, const NamedTensors& state);

}  // namespace troupe::libtorch::detail
