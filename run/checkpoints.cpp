#include "run/checkpoints.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "run/json.hpp"
#include "run/state_files.hpp"
#include "troupe/core/error.hpp"

namespace troupe::run {
namespace {

constexpr int format = 2;
constexpr std::string_view prefix = "step-";
constexpr const char* manifest_file = "manifest.json";
constexpr const char* model_file = "model.safetensors";
constexpr const char* optimizer_file = "optimizer.safetensors";

Json entry_for(ByteView file) { return {{"bytes", file.size()}, {"sha256", sha256(file)}}; }

Json entry_for(const StoppingState& stopping_state) {
  return {{"metric", stopping_state.metric},
          {"min_delta", stopping_state.min_delta},
          {"step", stopping_state.step.number},
          {"mark", stopping_state.mark ? Json(*stopping_state.mark) : Json()},
          {"stale", stopping_state.stale}};
}

/// No object if it is missing or damaged: such a checkpoint has nothing to say until it is loaded.
Json manifest_in(Disk& disk, const std::filesystem::path& folder) {
  if (!disk.size(folder / manifest_file)) return {};
  return Json::parse(text_of(disk.read_all(folder / manifest_file)), nullptr, false);
}

bool is_checkpoint(Disk& disk, const std::filesystem::path& folder) {
  try {
    return std::ranges::any_of(std::array{manifest_file, model_file, optimizer_file},
                               [&](const char* name) { return disk.size(folder / name).has_value(); });
  } catch (const DiskError&) {
    return true;  // Whoever needs it will be told why it cannot be read.
  }
}

Error no_memory_for(const std::filesystem::path& path) {
  return Error(fmt::format("cannot read {}: there is not enough memory", path.string()));
}

std::optional<StoppingState> stopping_state_in(const Json& manifest) {
  try {
    const Json& entry = manifest.at("early_stopping");
    const Json& mark = entry.at("mark");
    return StoppingState{entry.at("metric"),
                         entry.at("min_delta"),
                         {entry.at("step")},
                         mark.is_null() ? std::nullopt : std::optional(mark.get<double>()),
                         entry.at("stale")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

bool beats(const Scores& scores, const std::optional<double>& best, const Outline::Metric& metric) {
  const auto found = scores.find(metric.name);
  if (found == scores.end() || !std::isfinite(found->second)) return false;
  return !best || (metric.higher_is_better ? found->second > *best : found->second < *best);
}

Checkpoints::Checkpoints(Disk& disk, const RunFolder& folder, Policy policy)
    : disk_(disk), root_(folder.checkpoints()), policy_(std::move(policy)) {}

Checkpoints::Inventory Checkpoints::inventory() const {
  const std::vector<Step> steps = newest_first();
  Inventory inventory{.newest = steps.empty() ? Step() : steps.front(), .steps = steps};
  for (auto step = steps.rbegin(); policy_.best && step != steps.rend(); ++step) {
    if (const Scores scores = scores_of(*step); beats(scores, inventory.best_score, *policy_.best)) {
      inventory.best_score = scores.at(policy_.best->name);
      inventory.best = *step;
    }
  }
  return inventory;
}

std::vector<StoppingState> Checkpoints::stopping_states() const {
  std::vector<StoppingState> found;
  for (const Step step : newest_first()) {
    if (const auto stopping_state = stopping_state_in(manifest_in(disk_, folder_of(step))))
      found.push_back(*stopping_state);
  }
  return found;
}

void Checkpoints::write(Step step, ByteView parcel, const Scores& scores,
                        const std::optional<StoppingState>& stopping_state) {
  const ParcelFiles files = files_of(parcel);
  Json entries{{"format", format},
               {"step", step.number},
               {"metrics", scores},
               {"files", {{model_file, entry_for(files.model)}, {optimizer_file, entry_for(files.optimizer)}}}};
  if (stopping_state) entries["early_stopping"] = entry_for(*stopping_state);
  const std::string manifest = to_text(entries, 2);
  const bool exists = std::ranges::count(disk_.list(root_), folder_of(step).filename().string()) > 0;
  if (exists && holds(step, parcel)) {  // It was saved before it was evaluated.
    return disk_.replace(folder_of(step) / manifest_file, bytes_of(manifest));
  }

  const auto partial = root_ / ".partial";
  try {
    disk_.remove(partial);
    disk_.make_folder(partial);
    for (const auto& [name, bytes] :
         {std::pair(model_file, files.model), {optimizer_file, files.optimizer}, {manifest_file, bytes_of(manifest)}}) {
      disk_.write(partial / name, 0, bytes);
      disk_.sync(partial / name);
    }
    disk_.sync(partial);
    if (exists) set_aside(step);
    disk_.rename(partial, folder_of(step));
  } catch (const Error&) {
    disk_.remove(partial);  // The disk may be full.
    throw;
  }
  disk_.sync(root_);
}

void Checkpoints::prune() {
  const std::vector<Step> steps = newest_first();
  const Step best = inventory().best;
  const auto bin = root_ / ".discarded";
  for (std::size_t age = policy_.keep; age < steps.size(); ++age) {
    if (steps[age] == best) continue;
    disk_.remove(bin);
    disk_.rename(folder_of(steps[age]), bin);
  }
  disk_.remove(bin);
}

Checkpoints::Loaded Checkpoints::load() {
  const std::vector<Step> steps = newest_first();
  Loaded loaded;
  for (const Step step : steps) {
    try {
      loaded.parcel = read(step);
      loaded.step = step;
      break;
    } catch (const CheckpointDamage& damage) {
      loaded.damage.push_back(fmt::format("{} is damaged: {}", disk_.locate(folder_of(step)).string(), damage.what()));
    }
  }
  if (loaded.parcel.empty()) {
    throw InputError(fmt::format("{}; there is no intact checkpoint. To start again from step 0, remove {}",
                                 loaded.damage.empty() ? "the checkpoints have vanished" : loaded.damage.front(),
                                 disk_.locate(root_).string()));
  }
  for (std::size_t age = 0; age < loaded.damage.size(); ++age) set_aside(steps[age]);
  return loaded;
}

Bytes Checkpoints::read_model(Step step) const { return read_file(step, model_file); }

std::string Checkpoints::model_digest(Step step) const {
  try {
    return manifest_in(disk_, folder_of(step)).at("files").at(model_file).at("sha256");
  } catch (const Json::exception&) {
    return "";
  }
}

std::filesystem::path Checkpoints::folder_of(Step step) const {
  return root_ / fmt::format("{}{}", prefix, step.number);
}

std::vector<Step> Checkpoints::newest_first() const {
  std::vector<Step> steps;
  for (const std::string& name : disk_.list(root_)) {
    Step step;
    if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), step.number);
    if (step.number > 0 && folder_of(step).filename() == name && is_checkpoint(disk_, root_ / name)) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

Scores Checkpoints::scores_of(Step step) const {
  const Json manifest = manifest_in(disk_, folder_of(step));
  return manifest.contains("metrics") ? numbers_of(manifest.at("metrics")) : Scores();
}

Bytes Checkpoints::read(Step step) const try {
  return pack(ParcelFiles{read_file(step, model_file), read_file(step, optimizer_file)});
} catch (const std::bad_alloc&) {
  throw no_memory_for(disk_.locate(folder_of(step)));
}

Bytes Checkpoints::read_file(Step step, const char* name) const try {
  const Json manifest = manifest_in(disk_, folder_of(step));
  if (const int found = manifest.at("format"); found > format) {
    throw InputError(fmt::format("{} has format {}, and this version of Troupe reads only up to {}",
                                 disk_.locate(folder_of(step)).string(), found, format));
  }
  if (manifest.at("step") != step.number) throw CheckpointDamage("its manifest names another step");
  const Json& entry = manifest.at("files").at(name);
  const auto size = disk_.size(folder_of(step) / name);
  if (!size) throw CheckpointDamage(fmt::format("{} is missing", name));
  if (entry.at("bytes") == *size) {  // First, so that a file which has grown is not put down to a lack of memory.
    Bytes file = disk_.read_all(folder_of(step) / name);
    if (entry_for(file) == entry) return file;
  }
  throw CheckpointDamage(fmt::format("{} fails its checksum", name));
} catch (const Json::exception&) {
  throw CheckpointDamage(fmt::format("{} is missing or malformed", manifest_file));
} catch (const std::bad_alloc&) {
  throw no_memory_for(disk_.locate(folder_of(step)));
}

bool Checkpoints::holds(Step step, ByteView parcel) const {
  try {
    return std::ranges::equal(read(step), parcel);
  } catch (const CheckpointDamage&) {
    return false;
  }
}

void Checkpoints::set_aside(Step step) {
  const auto aside = root_ / fmt::format("damaged-{}", step.number);
  disk_.remove(aside);
  disk_.rename(folder_of(step), aside);
}

}  // namespace troupe::run
