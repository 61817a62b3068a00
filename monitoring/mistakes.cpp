#include "monitoring/mistakes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "run/json.hpp"

namespace troupe::monitoring {
namespace {

using run::Json;

/// Enough for every cell of 140 classes. Beyond that the rarest are left out, since a live page gets them each second.
constexpr std::size_t most_confusions = 20'000;

struct ClassCounts {
  std::int64_t samples = 0;
  std::int64_t right = 0;
  std::int64_t predicted = 0;
};

/// A tally counts only the samples that are intact.
std::int64_t index_of(const Mistake& mistake, std::span<const std::int64_t> damaged) {
  std::int64_t index = mistake.place;
  for (const std::int64_t skipped : damaged) index += skipped <= index ? 1 : 0;
  return index;
}

Json confusions_of(const Tally& tally) {
  std::vector<std::pair<Confusion, std::int64_t>> cells;
  std::ranges::copy_if(tally.confusions, std::back_inserter(cells),
                       [](const auto& cell) { return cell.first.label != cell.first.prediction; });
  std::ranges::stable_sort(cells, std::greater(), [](const auto& cell) { return cell.second; });
  cells.resize(std::min(cells.size(), most_confusions));
  Json rows = Json::array();
  for (const auto& [classes, count] : cells) rows.push_back({classes.label, classes.prediction, count});
  return rows;
}

/// Those that occur, as a label or as a prediction.
Json classes_of(const Tally& tally, const std::function<std::string(std::int32_t)>& name_of) {
  std::map<std::int32_t, ClassCounts> all;
  for (const auto& [classes, count] : tally.confusions) {
    all[classes.label].samples += count;
    all[classes.prediction].predicted += count;
    if (classes.label == classes.prediction) all[classes.label].right += count;
  }
  Json rows = Json::array();
  for (const auto& [number, counts] : all) {
    rows.push_back({{"number", number},
                    {"name", name_of(number)},
                    {"samples", counts.samples},
                    {"right", counts.right},
                    {"predicted", counts.predicted}});
  }
  return rows;
}

}  // namespace

std::string describe_mistakes(Step step, const Tally& tally, const Naming& naming) {
  const auto name_of = [&](std::int32_t number) {
    return number < std::ssize(naming.classes) ? naming.classes[number] : std::to_string(number);
  };
  std::vector<std::int64_t> damaged(tally.damaged.size());
  std::ranges::transform(tally.damaged, damaged.begin(), &SampleFault::sample);
  std::ranges::sort(damaged);

  Json mistakes = Json::array();
  for (const Mistake& mistake : tally.mistakes) {
    const std::int64_t index = index_of(mistake, damaged);
    const auto [place, excerpt] = naming.source ? naming.source(index) : std::pair<std::string, std::string>();
    mistakes.push_back({{"place", place.empty() ? fmt::format("held-out sample {}", index) : place},
                        {"excerpt", excerpt},
                        {"label", name_of(mistake.classes.label)},
                        {"prediction", name_of(mistake.classes.prediction)},
                        {"probability", mistake.probability},
                        {"loss", mistake.loss}});
  }
  return run::to_text({{"step", step.number},
                       {"samples", tally.samples},
                       {"classes", classes_of(tally, name_of)},
                       {"confusions", confusions_of(tally)},
                       {"mistakes", std::move(mistakes)}});
}

bool are_mistakes(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return std::ranges::all_of(std::array{"classes", "confusions", "mistakes"},
                             [&](const char* key) { return json.contains(key) && json.at(key).is_array(); });
}

}  // namespace troupe::monitoring
