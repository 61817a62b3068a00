// scale_bench MACHINES STEPS: runs a simulated job with eight workers a machine, and prints what it cost as JSON.

#include <fmt/format.h>

#include "tests/actors/support/scale.hpp"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: scale_bench MACHINES STEPS");
  const troupe::toy::ScaleOptions options{.machines = std::stoi(argv[1]), .steps = std::stoi(argv[2])};
  const troupe::toy::ScaleReport report = troupe::toy::run_at_scale(options);
  if (!report.fault.empty()) throw std::runtime_error(report.fault);
  fmt::println(R"({{"workers": {}, "failures": {}, "messages": {}, "bytes": {}, "cpu_seconds": {}, "training": {}}})",
               options.machines * options.workers_each, report.failures, report.messages_a_step, report.bytes_a_step,
               report.cpu_seconds_a_step, report.share_training);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
