#pragma once

// Trains a LibTorch module with Troupe's cluster, recovery, checkpoints and monitoring. See docs/libtorch.md.

#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include "troupe/train/main.hpp"

namespace troupe::libtorch {

/// A micro-batch on the model's device: the samples stacked along a new first dimension. i32 arrives as torch::kLong.
struct Batch {
  torch::Tensor inputs;
  torch::Tensor targets;
};

/// What a model makes of a micro-batch: its loss, and what metrics need. The loss and the count are each added over
/// the whole step, and then divided.
struct Output {
  torch::Tensor loss;         ///< A scalar: the sum over all targets.
  torch::Tensor count;        ///< A scalar: how many targets that is.
  torch::Tensor logits;       ///< [..., classes], with a row for each target, if the task has classes.
  torch::Tensor targets;      ///< [...]. A negative class is padding.
  torch::Tensor predictions;  ///< Numbers or classes. Where there are none, metrics take the argmax of the logits.
};

/// The cross-entropy of logits[..., classes] for targets[...], of which negative ones are ignored.
Output classification(const torch::Tensor& logits, const torch::Tensor& targets);

/// The squared error of predictions for targets of the same shape.
Output regression(const torch::Tensor& predictions, const torch::Tensor& targets);

namespace detail {

/// A new model with the user's functions, less their types.
struct Model {
  std::shared_ptr<torch::nn::Module> module;
  std::function<Output(const Batch&)> forward;
  std::function<std::unique_ptr<torch::optim::Optimizer>(double rate)> make_optimizer;
};

Task make_task(std::function<Model()> make_model, data::Splits data);

template <class Module>
std::shared_ptr<Module> shared(std::shared_ptr<Module> module) {
  return module;
}

template <class Module>
std::shared_ptr<Module> shared(const torch::nn::ModuleHolder<Module>& holder) {
  return holder.ptr();
}

}  // namespace detail

/// A task for `troupe::main`. Its functions are called long after this one has returned, so they capture by value.
///
/// - `make_model()` returns a new module on the CPU, in a std::shared_ptr or a holder such as torch::nn::Sequential.
/// - `forward(module, batch)` returns an Output. It runs for each micro-batch, so it may branch on values.
/// - `make_optimizer(module, lr)` returns a torch::optim optimizer, given the job's `optimizer.lr`.
template <class MakeModel, class Forward, class MakeOptimizer>
Task task(const MakeModel& make_model, data::Splits data, const Forward& forward, const MakeOptimizer& make_optimizer) {
  const auto make = [=] {
    const auto module = detail::shared(make_model());
    using Optimizer = decltype(make_optimizer(*module, 0.0));
    return detail::Model{module, [=](const Batch& batch) { return forward(*module, batch); },
                         [=](double rate) { return std::make_unique<Optimizer>(make_optimizer(*module, rate)); }};
  };
  return detail::make_task(make, std::move(data));
}

}  // namespace troupe::libtorch
