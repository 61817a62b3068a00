#include "adapters/libtorch/buffers.hpp"

namespace troupe::libtorch::detail {

Buffers::Buffers(const std::vector<torch::Tensor>& buffers) {
  for (const torch::Tensor& buffer : buffers) {
    if (buffer.numel() > 0) groups_[buffer.scalar_type()].live.push_back(buffer.detach());
  }
  for (auto& [dtype, group] : groups_) {
    group.committed = group.flat().clone();
    group.parts = torch::unflatten_dense_tensors(group.committed, group.live);
    group.offset = size_;
    size_ += group.committed.numel();
  }
}

void Buffers::adopt() {
  for (const auto& [dtype, group] : groups_) group.committed.copy_(group.flat());
}

void Buffers::add_change(const torch::Tensor& sums, double weight) const {
  for (const auto& [dtype, group] : groups_) {
    const torch::Tensor now = group.flat();
    const torch::Tensor change = now.to(torch::kDouble) - group.committed.to(torch::kDouble);
    // The infinities of an attention mask have not changed, though their difference is not a number.
    group.part_of(sums).add_(change.masked_fill(now == group.committed, 0).to(torch::kFloat), weight);
  }
}

void Buffers::undo() const {
  for (const auto& [dtype, group] : groups_) torch::_foreach_copy_(group.live, group.parts);
}

void Buffers::commit(const torch::Tensor& sums, double total_weight) {
  for (const auto& [dtype, group] : groups_) {
    const torch::Tensor moved = group.committed + (group.part_of(sums).to(torch::kDouble) / total_weight);
    group.committed.copy_(group.committed.is_floating_point() ? moved : moved.round());
  }
  undo();
}

}  // namespace troupe::libtorch::detail
