#pragma once

#include "troupe/graph/detail/backend.hpp"

namespace troupe::detail {

/// Neighbouring instructions that a back end may run as one kernel, and otherwise runs in turn. Its outputs are all of
/// theirs, and its inputs what they read besides.
struct Fused final : Op {
  /// Where an operand of a member lies.
  struct Place {
    bool is_output = false;
    std::size_t index = 0;  ///< Among the fused op's inputs or outputs.

    /// What the member reads of an output, with the offset from that.
    std::optional<View> part;

    View view(const Operands& operands) const;
    void* address(const Addresses& at) const;
  };

  struct Member {
    std::shared_ptr<const Op> op;
    std::vector<Place> inputs;
    std::vector<Place> outputs;

    Operands operands(const Operands& of_all) const;

    /// They point into `storage`.
    Addresses addresses(const Addresses& of_all, std::vector<void*>& storage) const;
  };

  std::vector<Member> members;

  /// For each output, whether it is read after the fused op. If not, it need not be written.
  std::vector<bool> kept;

  /// For each output, whether the last member finds its largest magnitude or its columns' sums.
  std::vector<bool> measured;

  std::string name() const override;
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override;
};

/// The kernel that runs the members' own, one after another.
Kernel in_turn(const Fused& fused, const Operands& operands,
               const std::function<Kernel(const Op&, const Operands&)>& compile);

}  // namespace troupe::detail
