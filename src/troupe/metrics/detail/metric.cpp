#include "troupe/metrics/detail/metric.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe::detail {
namespace {

double ratio(std::span<const double> sums) { return sums[1] > 0 ? sums[0] / sums[1] : 0; }
double root_of_ratio(std::span<const double> sums) { return std::sqrt(ratio(sums)); }

std::vector<Tensor> loss_sums(const Output& output) { return {output.loss, output.count}; }

std::vector<Tensor> accuracy_sums(const Output& output) {
  return {sum(argmax(output.logits, -1) == output.targets), sum(output.targets >= 0)};
}

std::vector<Tensor> absolute_errors(const Output& output) {
  return {sum(abs(output.predictions - output.targets)), output.count};
}

std::vector<Tensor> squared_errors(const Output& output) {
  return {sum(square(output.predictions - output.targets)), output.count};
}

constexpr Metric metrics[] = {
    {.name = "loss", .sums = loss_sums, .value = ratio},
    {.name = "accuracy", .higher_is_better = true, .needs = &Output::logits, .sums = accuracy_sums, .value = ratio},
    {.name = "mae", .needs = &Output::predictions, .sums = absolute_errors, .value = ratio},
    {.name = "rmse", .needs = &Output::predictions, .sums = squared_errors, .value = root_of_ratio},
};

}  // namespace

const Metric* find_metric(std::string_view name) {
  const auto* const metric = std::ranges::find(metrics, name, &Metric::name);
  return metric == std::end(metrics) ? nullptr : metric;
}

std::vector<Metric> read_metrics(const Config& config, const Output& example) {
  constexpr std::string_view key = "eval.metrics";
  std::vector<std::string> suitable{"loss"};
  for (const Metric& metric : std::span(metrics).subspan(1)) {
    if (example.targets.defined() && (example.*metric.needs).defined()) suitable.emplace_back(metric.name);
  }
  std::vector<Metric> chosen{metrics[0]};
  for (const std::string& name : config.get(key, std::vector(suitable.begin() + 1, suitable.end()))) {
    config.require(std::ranges::count(suitable, name) > 0, key,
                   fmt::format("names among {}, which suit this task's output", fmt::join(suitable, ", ")));
    if (std::ranges::count(chosen, name, &Metric::name) > 0) continue;
    chosen.push_back(*find_metric(name));
  }
  return chosen;
}

}  // namespace troupe::detail
