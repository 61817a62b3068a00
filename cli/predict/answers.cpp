#include "cli/predict/answers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "run/json.hpp"
#include "troupe/data/detail/tables/field.hpp"

namespace troupe::cli {
namespace {

/// With the fewest digits that give the same float, and never as a whole number, so that readers take all for one type.
std::string float_text(float value) {
  if (!std::isfinite(value)) return "null";
  std::string text = fmt::to_string(value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

/// Lines, and the images of an IDX file, have numbers for names.
bool is_numeral(std::string_view name) {
  return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos &&
         (name == "0" || name[0] != '0');
}

}  // namespace

AnswerWriter::AnswerWriter(const PredictOptions& options, const data::Signature& signature, const std::string& heading,
                           bool has_classes)
    : is_csv_(options.format == "csv"),
      with_probabilities_(options.probabilities),
      is_multi_label_(signature.multi_label),
      separator_(signature.label_separator),
      classes_(has_classes ? signature.classes : std::vector<std::string>()),
      top_(std::min<std::size_t>(options.top, classes_.size())),
      probabilities_(classes_.size()),
      ranked_(classes_.size()) {
  for (const std::string& name : classes_) spelt_classes_.push_back(spelt(name));
  std::vector<std::string> taken = answer_columns();
  taken.push_back(heading);
  leading_.push_back(spelt(heading));
  for (std::string name : options.keep) {
    while (std::ranges::count(taken, name) > 0) name.insert(0, "input_");  // As the true label, beside the answer.
    taken.push_back(name);
    leading_.push_back(spelt(name));
  }
}

std::string AnswerWriter::spelt(std::string_view cell) const {
  return is_csv_ ? detail::csv_field(cell) : run::Json(cell).dump(-1, ' ', false, run::Json::error_handler_t::replace);
}

std::vector<std::string> AnswerWriter::answer_columns() const {
  if (classes_.empty()) return {"prediction"};
  std::vector<std::string> names{"labels"};
  if (!is_multi_label_) names = {"label", "probability"};
  if (!is_csv_) {
    if (top_ > 0) names.emplace_back("top");
    if (with_probabilities_) names.emplace_back("probabilities");
    return names;
  }
  for (std::size_t place = is_multi_label_ ? 1 : 2; place <= top_; ++place) {
    names.push_back(fmt::format("label_{}", place));
    names.push_back(fmt::format("probability_{}", place));
  }
  for (std::size_t i = 0; with_probabilities_ && i < classes_.size(); ++i)
    names.push_back("probability_" + classes_[i]);
  return names;
}

std::string AnswerWriter::header() const {
  if (!is_csv_) return {};
  std::vector<std::string> names = leading_;
  for (const std::string& name : answer_columns()) names.push_back(spelt(name));
  return fmt::format("{}\n", fmt::join(names, ","));
}

void AnswerWriter::rank(std::span<const float> logits) {
  const float highest = std::ranges::max(logits);
  double total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    total += probabilities_[i] = is_multi_label_ ? 1 / (1 + std::exp(-logits[i])) : std::exp(logits[i] - highest);
  }
  if (!is_multi_label_) {
    for (float& probability : probabilities_) probability = static_cast<float>(probability / total);
  }
  std::iota(ranked_.begin(), ranked_.end(), 0);
  std::ranges::partial_sort(ranked_, ranked_.begin() + std::max<std::ptrdiff_t>(top_, 1), {},
                            [&](std::size_t i) { return std::pair(std::isnan(logits[i]) ? INFINITY : -logits[i], i); });
}

void AnswerWriter::write_csv(std::span<const float> outputs, std::string& text) const {
  const auto add = [&](std::string_view field) { (text += ',') += field; };
  if (classes_.empty()) return add(float_text(outputs[0]));
  if (is_multi_label_) {
    std::vector<std::string_view> labels;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] > 0) labels.emplace_back(classes_[i]);
    }
    add(spelt(fmt::to_string(fmt::join(labels, separator_))));
  }
  for (const std::size_t i : std::span(ranked_).first(std::max<std::size_t>(top_, is_multi_label_ ? 0 : 1))) {
    add(spelt_classes_[i]);
    add(float_text(probabilities_[i]));
  }
  if (!with_probabilities_) return;
  for (const float probability : probabilities_) add(float_text(probability));
}

void AnswerWriter::write_json(std::span<const float> outputs, std::string& text) const {
  const auto scored = [&](std::size_t i) {
    return fmt::format(R"("label":{},"probability":{})", spelt_classes_[i], float_text(probabilities_[i]));
  };
  std::vector<std::string> items;
  const auto add_items = [&](std::string_view key, std::string_view brackets) {
    fmt::format_to(std::back_inserter(text), R"(,"{}":{}{}{})", key, brackets[0], fmt::join(items, ","), brackets[1]);
    items.clear();
  };
  if (classes_.empty()) {
    text += R"(,"prediction":)" + float_text(outputs[0]);
  } else if (is_multi_label_) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] > 0) items.push_back(spelt_classes_[i]);
    }
    add_items("labels", "[]");
  } else {
    text += ',' + scored(ranked_[0]);
  }
  if (top_ > 0) {
    for (const std::size_t i : std::span(ranked_).first(top_)) items.push_back('{' + scored(i) + '}');
    add_items("top", "[]");
  }
  if (with_probabilities_) {
    for (std::size_t i = 0; i < classes_.size(); ++i)
      items.push_back(spelt_classes_[i] + ':' + float_text(probabilities_[i]));
    add_items("probabilities", "{}");
  }
}

void AnswerWriter::write(const data::Questions& questions, std::int64_t index, std::span<const float> outputs,
                         std::string& text) {
  if (!classes_.empty()) rank(outputs);
  const std::string& name = questions.names[index];
  if (!is_csv_) text += '{' + leading_[0] + ':';
  text += questions.heading != "file" && is_numeral(name) ? name : spelt(name);
  for (std::size_t column = 0; column < questions.kept.size(); ++column) {
    text += is_csv_ ? "," : ',' + leading_[column + 1] + ':';
    text += spelt(questions.kept[column][index]);
  }
  is_csv_ ? write_csv(outputs, text) : write_json(outputs, text);
  text += is_csv_ ? "\n" : "}\n";
}

}  // namespace troupe::cli
