#include "monitoring/page_data.hpp"

#include <fmt/format.h>

#include <cmath>

namespace troupe::monitoring {
namespace {

/// Without the digits that no chart can show.
double shortened(double value) {
  return std::isfinite(value) ? std::strtod(fmt::format("{:.5g}", value).c_str(), nullptr) : value;
}

}  // namespace

Json points_of(const History& history) {
  Json rows = Json::array();
  for (const History::Point& point : history.points()) {
    rows.push_back({point.step.number, std::round(point.time * 1e4) / 1e4, point.samples, point.workers,
                    shortened(point.loss()), shortened(point.least_loss), shortened(point.most_loss),
                    shortened(point.norm()), shortened(point.learning_rate)});
  }
  return rows;
}

Json metrics_of(const History& history, std::span<const std::string> names) {
  Json metrics = Json::array();
  for (const std::string& name : names) {
    Json rows = Json::array();
    for (const auto& [step, scores] : history.evaluations()) {
      if (scores.contains(name)) rows.push_back({step.number, shortened(scores.at(name))});
    }
    metrics.push_back({{"name", name}, {"points", std::move(rows)}});
  }
  return metrics;
}

Json figures_of(const History& history) {
  Json figures = Json::array();
  for (std::size_t i = 0; const std::string& name : history.figure_names()) {
    Json rows = Json::array();
    for (const History::Point& point : history.points()) {
      if (i >= point.figures.size() || point.figures[i].count == 0) continue;
      rows.push_back(
          {point.step.number, shortened(point.figures[i].sum / static_cast<double>(point.figures[i].count))});
    }
    figures.push_back({{"name", name}, {"points", std::move(rows)}});
    ++i;
  }
  return figures;
}

Json origin_json(const RunOrigin& origin) {
  return {{"folder", origin.folder}, {"step", origin.step.number}, {"earlier", origin.earlier}};
}

std::string script_text(const Json& json) {
  std::string safe;  // Only a "<" can end a script's text, and only strings have one.
  for (const char letter : to_text(json)) letter == '<' ? safe += "\\u003c" : safe += letter;
  return safe;
}

std::string filled_page(std::string_view blank, std::string_view data) {
  constexpr std::string_view opening = R"(<script id="data" type="application/json">)";
  std::string page(blank);
  return page.insert(page.find(opening) + opening.size(), data);
}

}  // namespace troupe::monitoring
