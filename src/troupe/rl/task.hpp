#pragma once

#include "troupe/rl/algorithm.hpp"
#include "troupe/train/task.hpp"

namespace troupe::rl {

struct TaskOptions {
  EncoderFactory encoder;      ///< What each network begins with, in place of the built-in one.
  AlgorithmFactory algorithm;  ///< In place of the one that `rl.algorithm` names.
};

/// Learning to act in these environments, as the job's section `rl` says.
Task task(const Config& config, EnvironmentFactory environments, const TaskOptions& options = {});

/// For `TaskOptions`: a module that is made from its parent and its name, and called with observations.
template <std::derived_from<nn::Module> Net>
Encoder encoder(const nn::Module& parent, const std::string& name) {
  return Net(parent, name);
}

}  // namespace troupe::rl
