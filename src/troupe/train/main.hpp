#pragma once

#include <functional>

#include "troupe/core/config.hpp"
#include "troupe/train/task.hpp"

namespace troupe {

/// Makes a job's task. Every process of a job calls it, and must get the same one.
using TaskFactory = std::function<Task(const Config&)>;

/// Gives a program all the commands of `troupe`, for a task of its own. Returns the exit code.
int main(int argc, char** argv, const TaskFactory& make_task);

}  // namespace troupe
