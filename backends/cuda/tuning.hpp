#pragma once

#include "backends/cuda/context.hpp"

namespace troupe::cuda {

/// A library's ways to run one op, best first by its own guess. Each gives nothing if it turns out not to apply.
using Candidates = std::vector<std::function<std::optional<Kernel>()>>;

/// All that a library's choice of kernel can depend on. `settings` has what the op's name and operands do not say.
std::string describe_problem(const Op& op, const Operands& operands, std::string_view settings);

/// The fastest of the first few candidates that apply, timed once on each machine; or the very first, if the result has
/// to be reproducible, or the GPU has no room for a trial.
Kernel fastest(const Op& op, const Operands& operands, std::string_view settings, Context& context,
               const std::function<Candidates()>& list_candidates);

/// Which of some kernels is the fastest, timed as above. Unlike a library's kernel, they may differ for ops of one
/// name.
std::size_t fastest_of(std::span<const Kernel> kernels, const Op& op, const Operands& operands, Context& context);

/// The largest power of two, up to 256, that divides the byte address of a view.
std::uint32_t alignment_of(const View& view);

}  // namespace troupe::cuda
