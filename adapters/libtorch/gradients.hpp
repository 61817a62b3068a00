#pragma once

// A gradient buffer:   | gradients | changes of the module's buffers | uses | loss, count, samples |
//
// Gradients lie in the reverse order of their parameters, which is about how a backward pass finishes them, and
// autograd adds straight into them. `uses` counts, for each parameter, the micro-batches that gave it a gradient.

#include <torch/types.h>

#include "troupe/train/replica.hpp"

namespace troupe::libtorch::detail {

class Gradients {
 public:
  /// What buffer 0 says, on the host.
  struct Summary {
    double norm = 0;  ///< Of the summed gradient.
    double loss = 0;
    double count = 0;
    double samples = 0;
    bool finite = false;
    std::vector<bool> used;
  };

  /// Hooks itself into the parameters, of which there is at least one, for as long as it lives.
  Gradients(const std::vector<torch::Tensor>& parameters, std::int64_t changes, int buffers);
  Gradients(const Gradients&) = delete;
  Gradients& operator=(const Gradients&) = delete;
  ~Gradients();

  std::span<const Range> buckets() const { return buckets_; }
  std::int64_t trained_size() const { return trained_size_; }
  const torch::Tensor& flat(int buffer) const { return flat_.at(buffer); }
  torch::Tensor changes(int buffer) const { return flat(buffer).slice(0, trained_size_, uses_); }

  /// Adds a micro-batch to a buffer. `finished`, if given, is told of each bucket but the last, in order, perhaps on a
  /// thread of autograd's. A bucket with a parameter that goes unused waits for the end of the pass.
  void add(int buffer, const torch::Tensor& loss, const torch::Tensor& count, std::int64_t samples,
           const std::function<void(int bucket)>& finished);

  /// Waits for the device.
  Summary summary() const;

  /// Scales buffer 0 and makes it the parameters' gradient. An unused one gets none, so an optimizer passes over it.
  void offer(const Summary& summary, double scale);

 private:
  class Hook;

  struct Entry {
    torch::Tensor parameter;
    std::int64_t offset = 0;
    int bucket = 0;
    std::vector<torch::Tensor> gradients;  ///< Its part of each buffer.
  };

  struct Pass {
    std::function<void(int)> finished;
    std::vector<float> used;
    std::vector<int> awaited;  ///< How many parameters, by bucket.
    int next_bucket = 0;
  };

  void lay_out();
  void arrive(std::size_t entry);
  void release_buckets();

  std::vector<Entry> entries_;
  std::vector<Range> buckets_;
  std::int64_t trained_size_ = 0;
  std::int64_t uses_ = 0;
  std::int64_t totals_ = 0;
  std::vector<torch::Tensor> flat_;
  std::optional<Pass> pass_;
};

}  // namespace troupe::libtorch::detail
