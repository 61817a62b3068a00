#include "troupe/metrics/detail/classes.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "troupe/ops/activation.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {
namespace {

// Bins of equal width in probability would put all of a rare class, or of a confident model, into one.
constexpr std::int64_t odds_bins = 1024;
constexpr double widest_log_odds = 16;

/// For each row of i32 values[rows, n], how often each number from 0 up to `bins` occurs. Others are not counted.
Tensor histograms(const Tensor& values, std::int64_t bins) {
  const TensorOptions integers{values.device(), DType::i32};
  return scatter_add(zeros({values.size(0), bins}, integers), 1, values, ones(values.shape(), integers));
}

Tensor as_row(const Tensor& classes) { return reshape(cast(classes, DType::i32), {1, -1}); }

}  // namespace

bool is_multi_label(const Output& output) {
  return output.logits.defined() && output.logits.rank() == 2 && output.targets.shape() == output.logits.shape();
}

std::vector<Tensor> class_counts(const Output& output) {
  if (is_multi_label(output)) {
    const Tensor predicted = output.predictions > 0;
    const Tensor wanted = output.targets > 0;
    return {sum(predicted && wanted, {0}), sum(predicted, {0}), sum(wanted, {0})};
  }
  const Tensor targets = as_row(output.targets);
  const Tensor predicted = where(targets < 0, -1, as_row(output.predictions));
  return {
      histograms(concat({where(predicted == targets, targets, -1), predicted, targets}, 0), output.logits.size(-1))};
}

double averaged(Ratio ratio, Average average, std::span<const double> class_counts) {
  if (std::ranges::all_of(class_counts, [](double count) { return count == 0; })) return NAN;
  const std::size_t classes = class_counts.size() / 3;
  if (average == Average::micro) {
    std::array<double, 3> together{};
    for (std::size_t i = 0; i < class_counts.size(); ++i) together[i / classes] += class_counts[i];
    return averaged(ratio, Average::macro, together);
  }
  double total = 0;
  double weights = 0;
  for (std::size_t c = 0; c < classes; ++c) {
    const double right = class_counts[c];
    const double predicted = class_counts[classes + c];
    const double wanted = class_counts[(2 * classes) + c];
    const double whole = ratio == Ratio::precision ? predicted
                         : ratio == Ratio::recall  ? wanted
                                                   : (predicted + wanted) / 2;
    const bool counts = average == Average::binary ? c == 1 : predicted + wanted > 0;
    const double weight = average == Average::weighted ? wanted : counts ? 1 : 0;
    total += whole > 0 ? weight * right / whole : 0;
    weights += weight;
  }
  return total / weights;
}

std::vector<Tensor> confusions(const Output& output) {
  const std::int64_t classes = output.logits.size(-1);
  const Tensor targets = as_row(output.targets);
  const Tensor predicted = as_row(output.predictions);
  const auto is_class = [&](const Tensor& x) { return x >= 0 && x < classes; };
  return {histograms(where(is_class(targets) && is_class(predicted), (targets * classes) + predicted, -1),
                     classes * classes)};
}

CountTable confusion_matrix(std::span<const double> confusions) {
  const auto classes = static_cast<std::size_t>(std::llround(std::sqrt(confusions.size())));
  CountTable rows(classes);
  for (std::size_t i = 0; i < confusions.size(); ++i) rows[i / classes].push_back(std::llround(confusions[i]));
  return rows;
}

std::vector<Tensor> odds_histograms(const Output& output) {
  const std::int64_t classes = output.logits.size(-1);
  const bool several = is_multi_label(output);
  const Tensor logits = cast(reshape(output.logits, {-1, classes}), DType::f32);
  const Tensor log_odds = several ? logits : logit(softmax(logits, 1));
  const Tensor place = clamp((log_odds + widest_log_odds) * (odds_bins / (2 * widest_log_odds)), 0, odds_bins - 1);
  const Tensor bin = cast(where(isnan(place), 0, place), DType::i32);
  const Tensor targets = several ? output.targets : reshape(output.targets, {-1, 1});
  const Tensor is_target = several ? targets > 0 : targets == arange(classes, {targets.device(), DType::i32});
  return {histograms(transpose(where(targets < 0, -1, where(is_target, bin + odds_bins, bin)), 0, 1), 2 * odds_bins)};
}

// The area is the chance that a positive scores above a negative. Within a bin that is taken as a half.
double auroc(std::span<const double> odds_histograms) {
  double areas = 0;
  double curves = 0;
  for (auto bins = odds_histograms; !bins.empty(); bins = bins.subspan(2 * odds_bins)) {
    double negatives = 0;
    double positives = 0;
    double ordered = 0;
    for (std::int64_t bin = 0; bin < odds_bins; ++bin) {
      ordered += bins[odds_bins + bin] * (negatives + (bins[bin] / 2));
      negatives += bins[bin];
      positives += bins[odds_bins + bin];
    }
    if (negatives == 0 || positives == 0) continue;
    areas += ordered / (negatives * positives);
    ++curves;
  }
  return areas / curves;
}

}  // namespace troupe::detail
