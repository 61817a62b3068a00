#pragma once

#include "backends/cuda/generate.hpp"
#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// The one or two products that begin a fused op, as the kernels of nvrtc/product.cuh take them.
class HopperProduct {
 public:
  /// Nothing if the GPU is no Hopper, or its bulk copies cannot read the factors.
  static std::optional<HopperProduct> of(const Fused& fused, const Operands& operands, const Context& context);

  /// How many members it stands for. The last of them has the result.
  std::size_t members() const { return pairs_.size(); }

  /// What is still to be added to the product.
  std::optional<Fused::Place> bias;
  std::optional<Fused::Place> addend;

  /// For a finisher that reads the result as so many parts.
  ProductSettings settings(int parts) const;

  /// Compiles a kernel that was written for those settings. The function that it returns queues it, with the finisher's
  /// operands.
  std::function<void(const Addresses&, void*)> compile(const Source& source, int parts, Context& context) const;

 private:
  struct Pair {
    hopper::Factors factors;
    Fused::Place a, b;
    View a_view, b_view;
    std::vector<Fused::Place> scales;

    std::int64_t line_bytes() const { return a_view.shape[1] * static_cast<std::int64_t>(size_of(a_view.dtype)); }
    hopper::FactorPair at(const Addresses& at) const;
  };

  static std::optional<Pair> pair_of(const Fused::Member& member, const Operands& operands);

  std::vector<Pair> pairs_;  ///< One in FP8 comes first.
};

/// Kernels for a whole fused op that begins with that product, if its other members suit them.
std::optional<Kernel> chained_product(const HopperProduct& product, const Fused& fused, const Operands& operands,
                                      Context& context);
std::optional<Kernel> product_with_loss(const HopperProduct& product, const Fused& fused, const Operands& operands,
                                        Context& context);

}  // namespace troupe::cuda
