#pragma once

// Metrics that count class by class. Each has its sums, and its values from those.

#include "troupe/metrics/metric.hpp"

namespace troupe::detail {

/// Whether each class has a target of its own, which says if the sample has that label.
bool is_multi_label(const Output& output);

/// For each class, how often it was predicted rightly; then how often at all; then how often it was the target.
std::vector<Tensor> class_counts(const Output& output);

enum class Ratio : std::uint8_t { precision, recall, f1 };

/// Evenly over the classes that occur as a target or a prediction; by how often each is the target; class 1 alone; or
/// of all classes' counts together.
enum class Average : std::uint8_t { macro, weighted, binary, micro };

double averaged(Ratio ratio, Average average, std::span<const double> class_counts);

/// A row for each target class, and a column for each predicted one.
std::vector<Tensor> confusions(const Output& output);
CountTable confusion_matrix(std::span<const double> confusions);

/// For each class, histograms of its log-odds where it is not the target, and where it is.
std::vector<Tensor> odds_histograms(const Output& output);

/// The mean area under the ROC curve of each class against the rest, over the classes that have one.
double auroc(std::span<const double> odds_histograms);

}  // namespace troupe::detail
