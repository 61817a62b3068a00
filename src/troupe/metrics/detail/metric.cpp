#include "troupe/metrics/detail/metric.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/metrics/detail/classes.hpp"
#include "troupe/metrics/detail/edits.hpp"
#include "troupe/metrics/detail/verdicts.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"

namespace troupe::detail {
namespace {

// What an output has

bool is_integer(const Tensor& x) { return x.defined() && !is_floating(x.dtype()); }

bool has_logits(const Output& output) {
  return output.logits.defined() && is_integer(output.targets) && output.logits.rank() == output.targets.rank() + 1 &&
         std::ranges::equal(output.targets.shape(), std::span(output.logits.shape()).first(output.targets.rank()));
}

bool predicts_each_target(const Output& output) {
  return output.predictions.defined() && output.targets.defined() &&
         output.predictions.shape() == output.targets.shape();
}

bool has_numbers(const Output& output) { return predicts_each_target(output) && !is_integer(output.predictions); }

/// A transcription may happen to be as long as its targets, but its places do not correspond to theirs.
bool has_labels(const Output& output) {
  return predicts_each_target(output) && is_integer(output.predictions) && (has_logits(output) || !output.spelling);
}

bool has_classes(const Output& output) { return has_labels(output) && has_logits(output); }
bool has_two_classes(const Output& output) { return has_classes(output) && output.logits.size(-1) == 2; }

bool has_several_labels(const Output& output) { return has_labels(output) && is_multi_label(output); }
bool has_classes_or_labels(const Output& output) { return has_classes(output) || has_several_labels(output); }
bool has_scores(const Output& output) { return has_logits(output) || has_several_labels(output); }

bool has_tokens(const Output& output) {
  const auto is_rows = [](const Tensor& x) { return is_integer(x) && x.rank() == 2; };
  return output.spelling && is_rows(output.targets) && is_rows(output.predictions) &&
         output.targets.size(0) == output.predictions.size(0);
}

bool has_words(const Output& output) {
  return has_tokens(output) && (output.spelling->decode || output.spelling->separator);
}

constexpr Need nothing{"", [](const Output& /*output*/) { return true; }};
constexpr Need numbers{"a predicted number for each target", has_numbers};
constexpr Need labels{"a predicted class for each target", has_labels};
constexpr Need logits{"logits for each target, which is one of the classes", has_logits};
constexpr Need classes{"logits and one predicted class for each target", has_classes};
constexpr Need classes_or_labels{"logits and a predicted class for each target", has_classes_or_labels};
constexpr Need scores{"logits for each target", has_scores};
constexpr Need several_labels{"several labels at once", has_several_labels};
constexpr Need two_classes{"logits of two classes", has_two_classes};
constexpr Need tokens{"sequences of tokens", has_tokens};
constexpr Need words{"sequences of tokens with a separator, or with a way to decode them", has_words};

Output with_predictions(Output output) {
  if (output.predictions.defined() || !has_logits(output)) return output;
  output.predictions = where(output.targets < 0, -1, verdicts_on(output.logits, output.targets).likeliest);
  return output;
}

// Sums and values

double ratio(std::span<const double> sums) { return sums[0] / sums[1]; }
double root_of_ratio(std::span<const double> sums) { return std::sqrt(ratio(sums)); }
double exp_of_ratio(std::span<const double> sums) { return std::exp(ratio(sums)); }

std::vector<Tensor> losses(const Output& output) { return {output.loss, output.count}; }

std::vector<Tensor> share_where(const Tensor& holds, const Output& output) {
  const Tensor counted = output.targets >= 0;
  return {sum(holds && counted), sum(counted)};
}

std::vector<Tensor> hits(const Output& output) { return share_where(output.predictions == output.targets, output); }

/// A sample of which no label is known is not counted.
std::vector<Tensor> exact_matches(const Output& output) {
  const Tensor counted = sum(output.targets >= 0, {1}) > 0;
  return {sum(counted && sum(output.predictions != output.targets, {1}) == 0), sum(counted)};
}

std::vector<Tensor> hits_among(int k, const Output& output) {
  const Tensor ranks = verdicts_on(output.logits, output.targets).ranks;
  return share_where(ranks < std::min<std::int64_t>(k, output.logits.size(-1)), output);
}

/// Not the task's loss, which may be smoothed or have other terms.
std::vector<Tensor> cross_entropies(const Output& output) {
  return {sum(verdicts_on(output.logits, output.targets).losses), sum(output.targets >= 0)};
}

Tensor targets_counted(const Output& output) {
  return output.unweighted_count.defined() ? output.unweighted_count : output.count;
}

Tensor errors(const Output& output) { return widened(output.predictions) - output.targets; }
std::vector<Tensor> absolute_errors(const Output& output) {
  return {sum(abs(errors(output))), targets_counted(output)};
}
std::vector<Tensor> squared_errors(const Output& output) {
  return {sum(square(errors(output))), targets_counted(output)};
}

std::vector<Tensor> both_sequences(const Output& output) { return {output.predictions, output.targets}; }

template <Ratio R, Average A>
constexpr BuiltinMetric by_class(std::string_view name) {
  constexpr Need need = A == Average::binary ? two_classes : A == Average::micro ? several_labels : classes_or_labels;
  return {name, true, need, class_counts, [](std::span<const double> sums) { return averaged(R, A, sums); }};
}

constexpr std::string_view any_top_k = "top5_accuracy";

constexpr BuiltinMetric builtins[] = {
    {"loss", false, nothing, losses, ratio},
    {"accuracy", true, labels, hits, ratio},
    {any_top_k, true, logits, nullptr, ratio},
    {"perplexity", false, logits, cross_entropies, exp_of_ratio},
    {"cer", false, tokens, both_sequences, ratio, character_edits},
    {"wer", false, words, both_sequences, ratio, word_edits},
    by_class<Ratio::precision, Average::macro>("precision"),
    by_class<Ratio::recall, Average::macro>("recall"),
    by_class<Ratio::f1, Average::macro>("f1"),
    by_class<Ratio::precision, Average::weighted>("precision_weighted"),
    by_class<Ratio::recall, Average::weighted>("recall_weighted"),
    by_class<Ratio::f1, Average::weighted>("f1_weighted"),
    by_class<Ratio::precision, Average::binary>("precision_binary"),
    by_class<Ratio::recall, Average::binary>("recall_binary"),
    by_class<Ratio::f1, Average::binary>("f1_binary"),
    by_class<Ratio::precision, Average::micro>("precision_micro"),
    by_class<Ratio::recall, Average::micro>("recall_micro"),
    by_class<Ratio::f1, Average::micro>("f1_micro"),
    {"exact_match", true, several_labels, exact_matches, ratio},
    {.name = "confusion_matrix", .need = classes, .sums = confusions, .table = confusion_matrix},
    {"auroc", true, scores, odds_histograms, auroc},
    {"mae", false, numbers, absolute_errors, ratio},
    {"rmse", false, numbers, squared_errors, root_of_ratio},
};

// Choosing

constexpr std::string_view metrics_key = "eval.metrics";

/// A worker sends all its sums in one message. Those made on the host cannot be counted beforehand.
constexpr std::int64_t most_sums = std::int64_t{1} << 18;
constexpr std::size_t most_host_sums = 4096;

/// The k of a name such as "top5_accuracy", else 0.
int k_of(std::string_view name) {
  int k = 0;
  if (name.starts_with("top")) std::from_chars(name.data() + 3, name.data() + name.size(), k);
  return k > 0 && name == fmt::format("top{}_accuracy", k) ? k : 0;
}

Metric make_builtin(const BuiltinMetric& row, const std::string& name, const Output& output) {
  Metric metric{name, row.higher_is_better, row.sums, row.value, {}, row.table};
  if (row.name == any_top_k) metric.sums = std::bind_front(hits_among, k_of(name));
  if (row.on_host != nullptr) metric.on_host = std::bind_front(row.on_host, *output.spelling);
  return metric;
}

std::int64_t size_of_sums(const Metric& metric, const Output& output) {
  std::int64_t size = 0;
  for (const Tensor& tensor : tensors_for(metric, output)) size += tensor.size();
  return size;
}

/// Its name becomes a key of the log's eval event, and a label in Prometheus.
void check_own(const Metric& metric, std::span<const Metric> own, const Output& output, const ExampleOutput& example) {
  const std::string& name = metric.name;
  const auto require = [&](bool valid, std::string_view expected) {
    if (!valid) throw InputError(fmt::format("the task's metric {:?}: expected {}", name, expected));
  };
  require(
      !name.empty() && name[0] >= 'a' && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos,
      "a name of small letters, digits and underscores that begins with a letter");
  require(find_metric(name) == nullptr && std::ranges::count(own, name, &Metric::name) == 1 && name != "event" &&
              name != "step" && name != "time" && name != "samples",
          "a name that neither another metric nor the log uses");
  require(metric.sums != nullptr, "a function for its sums");
  const std::int64_t size = size_of_sums(metric, output);
  require(size > 0, "at least one sum");
  if (metric.on_host) return;
  require(size == size_of_sums(metric, example(3)), "sums over the micro-batch, whose sizes do not depend on its size");
  require(size == 2 || metric.value || metric.table, "two sums to divide, or a function for its value");
}

/// Never NaN with a sign, which would be printed so.
Metric with_value(Metric metric) {
  if (metric.table) return metric;
  metric.value = [name = metric.name, value = metric.value](std::span<const double> sums) {
    if (!value && sums.size() != 2) {
      throw InputError(fmt::format("the task's metric {:?}: expected two sums to divide, got {}", name, sums.size()));
    }
    const double result = value ? value(sums) : ratio(sums);
    return std::isnan(result) ? std::abs(result) : result;
  };
  return metric;
}

std::vector<std::string> usual_names(const Output& output, std::span<const Metric> own) {
  std::vector<std::string> names;
  if (has_numbers(output)) names = {"mae", "rmse"};
  if (has_labels(output)) names = {"accuracy"};
  if (has_several_labels(output)) names = {"f1_micro", "f1", "exact_match"};
  if (output.spelling && has_logits(output)) names.emplace_back("perplexity");
  if (has_tokens(output) && !has_labels(output)) names.emplace_back("cer");
  if (has_words(output) && !has_labels(output)) names.emplace_back("wer");
  for (const Metric& metric : own) names.push_back(metric.name);
  return names;
}

Metric choose(const std::string& name, const Config& config, const Output& output, std::span<const Metric> own) {
  if (const auto found = std::ranges::find(own, name, &Metric::name); found != own.end()) return *found;
  const BuiltinMetric* const row = find_metric(name);
  if (row == nullptr || !row->need.met(output)) {
    std::vector<std::string> suitable;
    for (const BuiltinMetric& other : builtins) {
      if (other.need.met(output)) suitable.emplace_back(other.name);
    }
    for (const Metric& metric : own) suitable.push_back(metric.name);
    const auto near = nearest_name(name, suitable);
    const std::string fault = row != nullptr ? fmt::format("{} needs {}", name, row->need.words)
                              : near         ? fmt::format("{:?} is unknown: did you mean {}?", name, *near)
                                             : fmt::format("{:?} is unknown", name);
    config.require(false, metrics_key,
                   fmt::format("names among {}, which suit this task's output; {}", fmt::join(suitable, ", "), fault));
  }
  return make_builtin(*row, name, output);
}

}  // namespace

const BuiltinMetric* find_metric(std::string_view name) {
  const auto* const row = std::ranges::find(builtins, k_of(name) > 0 ? any_top_k : name, &BuiltinMetric::name);
  return row == std::end(builtins) ? nullptr : row;
}

std::vector<Metric> read_metrics(const Config& config, const ExampleOutput& example, std::span<const Metric> own) {
  const Output output = with_predictions(example(2));
  for (const Metric& metric : own) check_own(metric, own, output, example);

  std::vector<std::string> names = config.get(metrics_key, usual_names(output, own));
  names.insert(names.begin(), "loss");
  std::vector<Metric> chosen;
  std::int64_t sums = 0;
  for (const std::string& name : names) {
    if (std::ranges::count(chosen, name, &Metric::name) > 0) continue;
    const Metric& metric = chosen.emplace_back(with_value(choose(name, config, output, own)));
    const std::int64_t size = metric.on_host ? 0 : size_of_sums(metric, output);
    sums += size;
    config.require(sums <= most_sums, metrics_key,
                   fmt::format("metrics that keep at most {} sums in all, but {} keeps {} for this task's output",
                               most_sums, name, size));
  }
  return chosen;
}

std::vector<Tensor> tensors_for(const Metric& metric, const Output& output) {
  std::vector<Tensor> tensors = metric.sums(with_predictions(output));
  for (Tensor& tensor : tensors) tensor = widened(tensor);
  return tensors;
}

std::vector<double> sums_from(const Metric& metric, std::span<const HostTensor> values) {
  std::vector<double> sums;
  if (metric.on_host) {
    sums = metric.on_host(values);
    if (sums.size() <= most_host_sums) return sums;
    throw InputError(fmt::format("the task's metric {:?}: expected at most {} sums from on_host, got {}", metric.name,
                                 most_host_sums, sums.size()));
  }
  const auto append = [&](auto elements) { sums.insert(sums.end(), elements.begin(), elements.end()); };
  for (const HostTensor& tensor : values) {
    tensor.type().dtype == DType::f32 ? append(tensor.values<float>()) : append(tensor.values<std::int32_t>());
  }
  return sums;
}

}  // namespace troupe::detail
