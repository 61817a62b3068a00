#include "troupe/metrics/detail/metric.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe::detail {
namespace {

double ratio(std::span<const double> sums) { return sums[1] > 0 ? sums[0] / sums[1] : 0; }

std::vector<Tensor> loss_sums(const Output& output) { return {output.loss, output.count}; }

std::vector<Tensor> accuracy_sums(const Output& output) {
  return {sum(argmax(output.logits, -1) == output.targets), sum(output.targets >= 0)};
}

constexpr Metric metrics[] = {
    {.name = "loss", .sums = loss_sums, .value = ratio},
    {.name = "accuracy", .higher_is_better = true, .needs_logits = true, .sums = accuracy_sums, .value = ratio},
};

}  // namespace

std::vector<Metric> read_metrics(const Config& config, const Output& example) {
  constexpr std::string_view key = "eval.metrics";
  const bool has_logits = example.logits.defined() && example.targets.defined();
  std::vector<Metric> chosen{metrics[0]};
  for (const std::string& name :
       config.get(key, has_logits ? std::vector<std::string>{"accuracy"} : std::vector<std::string>{})) {
    const auto* const metric = std::ranges::find(metrics, name, &Metric::name);
    config.require(metric != std::end(metrics), key,
                   fmt::format("names among {}", fmt::join(metrics | std::views::transform(&Metric::name), ", ")));
    config.require(has_logits || !metric->needs_logits, key,
                   fmt::format("no {}, since the task's output has no logits", name));
    if (std::ranges::count(chosen, name, &Metric::name) == 0) chosen.push_back(*metric);
  }
  return chosen;
}

}  // namespace troupe::detail
