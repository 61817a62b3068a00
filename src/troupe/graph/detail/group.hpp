#pragma once

#include "troupe/graph/detail/backend.hpp"

namespace troupe::detail {

/// Neighbouring instructions that a back end may run as one kernel, and otherwise runs in turn. Its outputs are all of
/// theirs, and its inputs what they read besides.
struct Group final : Op {
  /// Where an operand of a member lies.
  struct Place {
    bool is_output = false;
    std::size_t index = 0;  ///< Among the group's inputs or outputs.
    std::optional<View>
        part;  ///< If the member reads that output otherwise than it was written, with the offset from it.

    View view(const Operands& operands) const;
    void* address(const Addresses& at) const;
  };

  struct Member {
    std::shared_ptr<const Op> op;
    std::vector<Place> inputs;
    std::vector<Place> outputs;

    Operands operands(const Operands& of_group) const;

    /// They point into `storage`.
    Addresses addresses(const Addresses& of_group, std::vector<void*>& storage) const;
  };

  std::vector<Member> members;
  std::vector<bool> kept;  ///< For each output, whether it is read after the group. If not, it need not be written.
  std::vector<bool>
      measured;  ///< For each output, whether the last member finds its largest magnitude or its columns' sums.

  std::string name() const override;
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override;
};

/// The kernel that runs the members' own, one after another.
Kernel in_turn(const Group& group, const Operands& operands,
               const std::function<Kernel(const Op&, const Operands&)>& compile);

}  // namespace troupe::detail
