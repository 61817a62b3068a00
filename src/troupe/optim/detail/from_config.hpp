#pragma once

#include <functional>

#include "troupe/optim/optimizer.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe::detail {

/// The optimizer that the job's section of that name describes.
std::unique_ptr<optim::Optimizer> read_optimizer(const Config& config);

std::unique_ptr<optim::Optimizer> read_sgd(const Config& config);
std::unique_ptr<optim::Optimizer> read_adamw(const Config& config);

/// The learning rate of a step, given the job's last.
using Schedule = std::function<double(Step step, Step last)>;

/// From `optimizer.lr` and the section `schedule`.
Schedule read_schedule(const Config& config);

}  // namespace troupe::detail
