#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "troupe/nn/module.hpp"
#include "troupe/ops/packing.hpp"
#include "troupe/ops/quantized_tensor.hpp"

namespace troupe::detail {

/// What all modules of a tree share.
struct TreeSettings {
  Device device;
  std::uint64_t seed = 0;
  bool training = true;
};

struct Tree;
struct Variable;

/// A matrix's LoRA adapter.
struct Adapter {
  std::shared_ptr<Variable> a;  ///< [rank, in]
  std::shared_ptr<Variable> b;  ///< [out, rank]
  double scale = 1;
  double dropout = 0;
  bool transposed = false;  ///< The matrix is [in, out].
  bool is_loaded = false;   ///< It does not begin at zero.

  /// The matrix plus the scaled product of these values of a and b.
  Tensor added_to(const Tensor& matrix, const Tensor& of_a, const Tensor& of_b, bool training = false) const;
};

/// The state behind a parameter or a running statistic.
struct Variable {
  std::shared_ptr<const TreeSettings> settings;
  std::string path;  ///< From the root.
  Shape shape;
  nn::Init init;
  std::optional<double> momentum;  ///< Only a running statistic has one.
  bool frozen = false;
  Tensor given;                        ///< Values that were set or loaded.
  std::function<HostTensor()> stored;  ///< Reads values that a file holds, in place of `init`'s.
  std::string stored_dtype;            ///< As that file spells it, if `stored` gives its values unchanged.
  std::function<std::vector<std::byte>()> stored_bytes;  ///< Then these are their bytes.
  std::function<std::uint64_t()>
      stored_digest;  ///< Tells these stored values from others, mostly without reading them.
  std::optional<Adapter> adapter;
  std::optional<Packing> packing;            ///< How a replica keeps it, if it is frozen.
  std::shared_ptr<Variable> reference;       ///< Its frozen copy from `keep_reference`.
  std::string copy_of;                       ///< In such a copy, the path of the original.
  Tensor drawn;                              ///< Values from `init`, once they have been asked for outside a job.
  std::optional<QuantizedTensor> quantized;  ///< In place of all other values. A replica keeps no copy of these.
  int output_dim = 0;
  bool is_embedding = false;
  std::weak_ptr<const Tree> tree;

  /// Whether it is a running statistic that keeps its values: it is `frozen`, or all parameters of its layer are.
  bool is_frozen_statistic() const;

  /// Whether a job leaves it out of its state.
  bool is_frozen_parameter() const { return frozen && !momentum; }

  /// The values that it starts from in a job, or has outside one.
  Tensor initial(std::uint64_t seed, Device device) const;

  /// What stands for it in the current trace, or else its values.
  Tensor value();

  /// That with any adapter, as layers see it.
  Tensor adapted_value();

  /// Replaces its values, from wherever they came.
  void give(Tensor values) { given = std::move(values), drawn = {}, forget_stored(), quantized.reset(); }

  void forget_stored() { stored = {}, stored_dtype.clear(), stored_bytes = {}, stored_digest = {}; }
};

/// The variables of one tree, in the order in which they were made.
struct Tree {
  std::shared_ptr<TreeSettings> settings = std::make_shared<TreeSettings>();
  std::vector<std::shared_ptr<Variable>> variables;
  std::string published;  ///< The files that came with the model, as `Outline` has them.
};

struct ModuleNode {
  std::shared_ptr<Tree> tree;
  std::string prefix;  ///< Empty, or a path that ends in a dot.
};

struct ModuleAccess {
  static std::shared_ptr<Variable> add_variable(const nn::Module& owner, const std::string& name, Shape shape,
                                                nn::Init init);

  static void remove(const nn::Module& owner, const std::shared_ptr<Variable>& variable);

  static Tree& tree(const nn::Module& module) { return *module.node_->tree; }

  /// The variables in and below a module, by their paths from it.
  static std::map<std::string, std::shared_ptr<Variable>> variables(const nn::Module& module);
};

/// "x.lora_A.weight" for "x.weight", from wherever in the tree the names are seen.
std::string adapter_name(const std::string& matrix, char letter);

/// Takes any LoRA adapters out of a module, whatever they hold.
void drop_adapters(const nn::Module& module);

/// Throws unless `state` has exactly the `expected` tensors. `what` says whose state it is.
void expect_state(const NamedTensors& state, const std::map<std::string, TensorType>& expected, std::string_view what);

}  // namespace troupe::detail
