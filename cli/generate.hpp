#pragma once

#include <cstdint>

#include "troupe/train/main.hpp"

namespace troupe::cli {

struct GenerateOptions {
  std::filesystem::path run;
  std::string prompt;
  int tokens = 256;
  double temperature = 1;
  int top_k = 0;
  std::uint64_t seed = 0;
  std::string device = "cpu";
  bool best = false;
};

/// Prints the prompt, and then each byte that the run's language model continues it with, as it comes.
void generate(const GenerateOptions& options, const TaskFactory& make_task);

}  // namespace troupe::cli
