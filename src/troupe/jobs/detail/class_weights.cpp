#include "troupe/jobs/detail/class_weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/detail/toml.hpp"
#include "troupe/jobs/detail/job_data.hpp"

namespace troupe::detail {
namespace {

constexpr std::string_view class_weights_key = "loss.class_weights";

std::vector<std::int64_t> count_classes(const Config& config, const data::Splits& data) {
  std::vector<std::int64_t> counts = signature_of(data).class_counts;
  if (!counts.empty()) return counts;
  counts.resize(data.classes);
  for (std::int64_t i = 0; i < data.train->size(); ++i) {
    const auto identity = data.train->identity(i);
    config.require(identity.has_value(), class_weights_key,
                   "weights by name, since this data's classes have no counts");
    if (identity->label != data::Identity::no_class) ++counts.at(identity->label);
  }
  return counts;
}

/// As scikit-learn's; or for several labels, a label's negatives over its positives. A class with no sample gets 1.
std::vector<float> balanced_weights(const Config& config, const data::Splits& data) {
  // The run keeps these with its job, since its model may be scored when the training data is gone.
  constexpr std::string_view counts_key = "loss.class_counts";
  constexpr std::string_view samples_key = "loss.samples";
  if (data.train) {
    Config job = config;
    job.set(counts_key, count_classes(config, data));
    job.set(samples_key, data.train->size());
  }
  const auto counts = config.get<std::vector<std::int64_t>>(counts_key);
  config.require(std::ssize(counts) == data.classes, counts_key, "a count for each class");
  const auto samples = static_cast<double>(config.get<std::int64_t>(samples_key));

  const auto present = static_cast<double>(data.classes - std::ranges::count(counts, 0));
  const bool multi_label = signature_of(data).multi_label;
  std::vector<float> weights;
  for (const std::int64_t count : counts) {
    const double inverse_share = samples / static_cast<double>(count);
    const double weight = multi_label ? inverse_share - 1 : inverse_share / present;
    weights.push_back(count > 0 && weight > 0 ? static_cast<float>(weight) : 1);
  }
  return weights;
}

/// As keys of a job file. Classes without names go by their numbers.
std::vector<std::string> class_keys(const data::Splits& data) {
  std::vector<std::string> names = signature_of(data).classes;
  while (std::ssize(names) < data.classes) names.push_back(std::to_string(names.size()));
  for (std::string& name : names) {
    if (!is_bare_key(name) || name.find('.') != std::string::npos) name = spell({name});
  }
  return names;
}

std::string likely_classes(const std::string& name, std::span<const std::string> names) {
  constexpr std::size_t most = 10;
  return nearest_name(name, names)
      .value_or(fmt::format("one of {}{}", fmt::join(names.first(std::min(most, names.size())), ", "),
                            names.size() > most ? " and so on" : ""));
}

std::vector<float> named_weights(const Config& config, const data::Splits& data) {
  const std::string prefix = fmt::format("{}.", class_weights_key);
  std::vector<std::string> names;
  std::vector<float> weights;
  for (const auto& [key, value] : config.entries()) {
    if (!key.starts_with(prefix)) continue;
    if (names.empty()) names = class_keys(data);
    weights.resize(names.size(), 1);
    const std::string name = key.substr(prefix.size());
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      config.require(false, key, "the name of a class in this key: " + likely_classes(name, names));
    const auto weight = config.get<double>(key);
    config.require(weight >= 0 && weight <= 1e9, key, "a weight from 0 to 1e9");
    weights[found - names.begin()] = static_cast<float>(weight);
    config.require(weight > 0 || std::ranges::max(weights) > 0, key, "a weight above 0 for at least one class");
  }
  return weights;
}

}  // namespace

std::vector<float> read_class_weights(const Config& config, const data::Splits& data) {
  const bool is_word = config.holds<std::string>(class_weights_key);
  if (!config.entries().contains(std::string(class_weights_key))) return named_weights(config, data);
  config.require(is_word && config.get<std::string>(class_weights_key) == "balanced", class_weights_key,
                 R"("balanced", or weights by the names of classes, as in {spam = 5, "not sure" = 0.5})");
  return balanced_weights(config, data);
}

}  // namespace troupe::detail
