#pragma once

#include <torch/types.h>

namespace troupe::libtorch::detail {

/// Keeps a module's buffers, such as BatchNorm's statistics, at their committed values. What a forward pass changes is
/// noted and undone, and a step then moves each buffer by the mean of its micro-batches' changes.
class Buffers {
 public:
  explicit Buffers(const std::vector<torch::Tensor>& buffers);

  /// How many floats hold a change.
  std::int64_t size() const { return size_; }

  /// Takes the module's values as the committed ones.
  void adopt();

  /// Adds the weighted change since the last commit to `sums`.
  void add_change(const torch::Tensor& sums, double weight) const;

  void undo() const;
  void commit(const torch::Tensor& sums, double total_weight);

 private:
  /// The buffers of one dtype are handled as one array, since a model may have hundreds.
  struct Group {
    std::vector<torch::Tensor> live;
    torch::Tensor committed;
    std::vector<torch::Tensor> parts;  ///< Of `committed`, in the shapes of `live`.
    std::int64_t offset = 0;

    torch::Tensor flat() const { return torch::flatten_dense_tensors(live); }
    torch::Tensor part_of(const torch::Tensor& sums) const { return sums.narrow(0, offset, committed.numel()); }
  };

  std::map<torch::Dtype, Group> groups_;
  std::int64_t size_ = 0;
};

}  // namespace troupe::libtorch::detail
