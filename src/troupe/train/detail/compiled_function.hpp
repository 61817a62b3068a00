#pragma once

#include "troupe/ops/detail/random.hpp"
#include "troupe/train/detail/inference.hpp"

namespace troupe::detail {

/// A function of a batch over a replica's weights, traced once, whose arguments and result lie in the host's memory.
class CompiledFunction {
 public:
  using Function = std::function<Tensor(std::span<const Tensor> arguments)>;

  /// `samples` is the size of the batch, by which random numbers are keyed. The weights must outlive it.
  CompiledFunction(const Inference& weights, std::int64_t samples, std::span<const TensorType> types,
                   const Function& function);

  /// Where to write an argument before each call.
  std::span<std::byte> argument(std::size_t number) const;

  /// The result as floats, valid until the next call.
  std::span<const float> operator()(RandomCounters counters = {});

 private:
  Executor& executor_;
  std::vector<Range> places_;  ///< Of the arguments, in bytes.
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Staging> arguments_;
  Memory on_device_;
  std::unique_ptr<Staging> result_;
};

}  // namespace troupe::detail
