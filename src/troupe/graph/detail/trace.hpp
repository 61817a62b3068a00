#pragma once

#include <unordered_map>
#include <utility>

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// While one lives, the model code on its thread is being traced into a step, and takes from it what differs between
/// steps and replicas. So tracing changes no module, and replicas can share one.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Null outside a trace.
  static Trace* current();

  bool training = false;
  bool parameters_are_fixed = false;  ///< No gradient flows into them.
  std::int64_t samples = 0;           ///< In the micro-batch.
  bool is_packed = false;             ///< Then no part of a tensor belongs to one sample.
  Tensor counters;                    ///< The `RandomCounters` of the micro-batch.
  std::uint64_t next_random_stream = 0;

  /// What stands for each parameter and running statistic, by the address of its state.
  std::unordered_map<const void*, Tensor> bound;

  /// What the micro-batch says of each running statistic.
  std::unordered_map<const void*, std::vector<Tensor>> observed;

  /// Tables that several ops can share, by a name of the ops' choosing.
  std::unordered_map<std::string, Tensor> constants;

 private:
  Trace* outer_;
};

/// While one lives, the current trace goes on as in evaluation.
class WithoutDropout {
 public:
  WithoutDropout() : was_training_(std::exchange(Trace::current()->training, false)) {}
  WithoutDropout(const WithoutDropout&) = delete;
  WithoutDropout& operator=(const WithoutDropout&) = delete;
  ~WithoutDropout() { Trace::current()->training = was_training_; }

 private:
  bool was_training_;
};

}  // namespace troupe::detail
