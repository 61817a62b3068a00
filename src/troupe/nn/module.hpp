#pragma once

#include <map>

#include "troupe/nn/parameter.hpp"

namespace troupe::detail {
struct ModuleNode;
struct ModuleAccess;
}  // namespace troupe::detail

namespace troupe::nn {

/// The base of every layer and model: a handle to a named place in a tree of parameters. Copies share that place, so a
/// module can be moved and kept in a vector.
class Module {
 public:
  /// The root of a new tree.
  Module();

  /// A child of `parent`. A name may hold dots, as in "layers.0"; an empty one adds nothing to the path.
  Module(const Module& parent, const std::string& name);

  /// Every parameter in and below this module, by its path from here.
  std::map<std::string, Parameter> parameters() const;

  /// The values of all parameters and running statistics, as PyTorch's `state_dict` names and lays them out.
  NamedTensors state() const;

  /// The inverse of `state`; it takes bf16 too. A tensor that is missing, unknown or misshapen is an error, and nothing
  /// has changed.
  void load_state(const NamedTensors& state) const;

  // These three set what holds outside a job, for the whole tree. In a job, the job decides.

  /// Moves the tree to a device.
  void to(Device device) const;

  /// Forgets all values, to draw them anew from this seed.
  void reset(std::uint64_t seed) const;

  /// Switches between training, which is how a tree starts, and evaluation.
  void train(bool training) const;

  /// False also for a layer whose own running statistics are frozen, so that it uses them as in evaluation.
  bool training() const;

 private:
  friend struct detail::ModuleAccess;
  std::shared_ptr<detail::ModuleNode> node_;
};

}  // namespace troupe::nn
