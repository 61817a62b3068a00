#include "monitoring/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "monitoring/page_data.hpp"
#include "monitoring/text_table.hpp"
#include "monitoring/wording.hpp"
#include "troupe/core/detail/match.hpp"
#include "troupe/core/detail/toml.hpp"

namespace troupe::monitoring {
namespace {

using Runs = std::span<const ComparedRun>;

constexpr std::string_view blank_comparison =
#include "monitoring/compare.inc"
    ;

std::string value_of(const ComparedRun& run, const std::string& key) {
  return run.job.contains(key) ? run.job.at(key) : "";
}

std::set<std::string> keys_that_differ(Runs runs) {
  std::set<std::string> keys;
  for (const ComparedRun& run : runs) {
    for (const auto& entry : run.job) {
      const auto agrees = [&](const ComparedRun& other) { return value_of(other, entry.first) == entry.second; };
      if (!std::ranges::all_of(runs, agrees)) keys.insert(entry.first);
    }
  }
  return keys;
}

/// The loss comes first.
std::vector<std::string> metrics_among(Runs runs) {
  std::set<std::string> names;
  for (const ComparedRun& run : runs) {
    for (const auto& [name, score] : run.scores) names.insert(name);
  }
  std::vector<std::string> ordered(names.begin(), names.end());
  std::ranges::stable_partition(ordered, [](const std::string& name) { return name == "loss"; });
  return ordered;
}

/// The mean of the last stretch of steps, since a single step's is mostly noise.
double training_loss(const History& history) {
  const std::vector<History::Point>& points = history.points();
  History::Point last;
  for (const History::Point& point : std::span(points).last((points.size() + 19) / 20)) last.absorb(point);
  return last.loss();
}

/// By the name that it has here, if it is among these runs.
std::string origin_among(const RunOrigin& origin, Runs runs) {
  const auto found = std::ranges::find(runs, origin.run, &ComparedRun::id);
  return fmt::format("step {} of {}", origin.step.number, found != runs.end() ? found->name : origin.folder);
}

std::string spell_score(double score) { return std::isnan(score) ? "" : spell_figure(score); }

/// A row for each fact, which begins with its name. Those that no run has are left out.
TextTable facts_of(Runs runs) {
  TextTable rows;
  const auto add = [&](const std::string& name, const std::function<std::string(const ComparedRun&)>& cell) {
    std::vector row{name};
    std::ranges::transform(runs, std::back_inserter(row), cell);
    if (std::ranges::count(row, "") == std::ssize(runs)) return;
    std::ranges::replace(row, std::string(), std::string("-"));
    rows.push_back(std::move(row));
  };
  add("run", &ComparedRun::name);
  add("state", &ComparedRun::state);
  add("step", [](const ComparedRun& run) {
    return run.last_step > Step() ? fmt::format("{} of {}", run.step.number, run.last_step.number) : "";
  });
  add("from", [&](const ComparedRun& run) { return run.origin ? origin_among(*run.origin, runs) : ""; });
  for (const std::string& key : keys_that_differ(runs)) {
    add(key, [&](const ComparedRun& run) { return value_of(run, key); });
  }
  add("training loss", [](const ComparedRun& run) { return spell_score(training_loss(run.history)); });
  for (const std::string& name : metrics_among(runs)) {
    add("last " + name, [&](const ComparedRun& run) {
      return run.scores.contains(name) ? spell_figure(run.scores.at(name).last.score) : "";
    });
    add("best " + name, [&](const ComparedRun& run) {
      const auto best = run.scores.contains(name) ? run.scores.at(name).best : std::nullopt;
      return best ? fmt::format("{} at {}", spell_figure(best->score), best->step.number) : "";
    });
  }
  return rows;
}

std::string caveat_of(Runs runs) {
  std::set<std::uint64_t> fingerprints;
  for (const ComparedRun& run : runs) {
    if (run.data && !run.scores.empty()) fingerprints.insert(*run.data);
  }
  if (fingerprints.size() < 2) return "";
  return "These runs differ in their data, its split or its preparation, so their scores may not be comparable.";
}

Json json_of(const detail::TomlValue& value) {
  return std::visit(detail::Match{[](const std::vector<detail::TomlValue>& list) {
                                    Json all = Json::array();
                                    for (const detail::TomlValue& each : list) all.push_back(json_of(each));
                                    return all;
                                  },
                                  [](const detail::TomlValue::Other& other) { return Json(other.spelling); },
                                  [](const auto& plain) { return Json(plain); }},
                    value.held);
}

Json scores_of(const ComparedRun& run) {
  Json scores = Json::object();
  for (const auto& [name, score] : run.scores) {
    scores[name] = {{"last", score.last.score}, {"last_step", score.last.step.number}};
    if (score.best) scores[name].update({{"best", score.best->score}, {"best_step", score.best->step.number}});
  }
  return scores;
}

}  // namespace

std::string comparison_table(Runs runs) {
  const std::string caveat = caveat_of(runs);
  const std::set<std::string> keys = keys_that_differ(runs);
  TextTable facts = facts_of(runs);
  for (std::vector<std::string>& row : facts) {
    if (keys.contains(row.front())) shorten(std::span(row).subspan(1));
  }
  return lay_out(std::move(facts)) + (caveat.empty() ? "" : "\n" + caveat + "\n");
}

std::string comparison_json(Runs runs) {
  const std::set<std::string> keys = keys_that_differ(runs);
  Json json{{"keys", keys}, {"runs", Json::array()}};
  for (const ComparedRun& run : runs) {
    Json job = Json::object();
    for (const std::string& key : keys) {
      const auto value = detail::parse_toml_value(value_of(run, key));
      job[key] = value ? json_of(*value) : Json();
    }
    json["runs"].push_back({{"run", run.name},
                            {"state", run.state},
                            {"step", run.step.number},
                            {"last_step", run.last_step.number},
                            {"origin", run.origin ? origin_json(*run.origin) : Json()},
                            {"data", run.data ? Json(fmt::format("{:016x}", *run.data)) : Json()},
                            {"job", std::move(job)},
                            {"training_loss", training_loss(run.history)},
                            {"scores", scores_of(run)}});
  }
  return to_text(json);
}

std::string comparison_page(Runs runs) {
  const std::vector<std::string> metrics = metrics_among(runs);
  Json json{{"facts", facts_of(runs)}, {"caveat", caveat_of(runs)}, {"runs", Json::array()}};
  for (const ComparedRun& run : runs) {
    json["runs"].push_back({{"name", run.name},
                            {"origin", run.origin ? run.origin->step.number : 0},
                            {"points", points_of(run.history)},
                            {"metrics", metrics_of(run.history, metrics)},
                            {"figures", figures_of(run.history)}});
  }
  return filled_page(blank_comparison, script_text(json));
}

}  // namespace troupe::monitoring
