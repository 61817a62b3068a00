#include "run/checkpoints.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "run/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::run {
namespace {

constexpr int format = 3;
constexpr std::string_view prefix = "step-";
constexpr const char* manifest_file = "manifest.json";
constexpr std::string_view partial_prefix = ".partial";
constexpr std::array state_files{StateFile::model, StateFile::optimizer};

/// Throws an Error unless the pieces of this file follow one another from its start.
FileDigests digests_of(StateFile file, std::span<const FilePiece> sorted) {
  FileDigests digests;
  for (const FilePiece& piece : sorted) {
    if (piece.file != file || piece.bytes == 0) continue;
    if (piece.offset != digests.bytes || piece.bytes < 0) {
      throw Error(fmt::format("a piece of {} begins at byte {}, but the one before it ends at {}", name_of(file),
                              piece.offset, digests.bytes));
    }
    digests.pieces.push_back({piece.bytes, piece.digest});
    digests.bytes += piece.bytes;
  }
  return digests;
}

Json entry_for(const FileDigests& digests) {
  Json entry{{"bytes", digests.bytes}, {"pieces", Json::array()}};
  for (const detail::Digest& piece : digests.pieces) entry["pieces"].push_back(piece.text());
  return entry;
}

std::optional<FileDigests> digests_in(const Json& manifest, StateFile file) try {
  const Json& entry = manifest.at("files").at(name_of(file));
  FileDigests digests{.bytes = entry.at("bytes")};
  if (manifest.at("format").get<int>() < 3) {
    digests.sha256 = entry.at("sha256").get<std::string>();
    return digests;
  }
  for (const Json& text : entry.at("pieces")) {
    const auto piece = detail::Digest::parse(text.get<std::string>());
    if (!piece) return std::nullopt;
    digests.pieces.push_back(*piece);
  }
  return digests;
} catch (const Json::exception&) {
  return std::nullopt;
}

/// Removes the folder if that fails, since the system may then drop what was written, and yet let a second try succeed.
void sync_state_files(Disk& disk, const std::filesystem::path& folder) try {
  disk.for_each(std::ssize(state_files), [&](std::int64_t i) { disk.sync(folder / name_of(state_files.at(i))); });
} catch (const Error&) {
  disk.remove(folder);
  throw;
}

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
    return std::ranges::any_of(std::array{manifest_file, name_of(StateFile::model), name_of(StateFile::optimizer)},
                               [&](const char* name) { return disk.size(folder / name).has_value(); });
  } catch (const DiskError&) {
    return true;  // Whoever needs it will be told why it cannot be read.
  }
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

const char* name_of(StateFile file) { return file == StateFile::model ? "model.safetensors" : "optimizer.safetensors"; }

bool beats(const Scores& scores, const std::optional<double>& best, const Outline::Metric& metric) {
  const auto found = scores.find(metric.name);
  if (found == scores.end() || !std::isfinite(found->second)) return false;
  return !best || (metric.higher_is_better ? found->second > *best : found->second < *best);
}

Checkpoints::Checkpoints(Disk& disk, const RunFolder& folder, Policy policy)
    : disk_(disk), root_(folder.checkpoints()), policy_(std::move(policy)) {}

Checkpoints::Inventory Checkpoints::inventory(Step last) const {
  std::vector<Step> steps = newest_first();
  std::erase_if(steps, [&](Step step) { return step > last; });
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

std::filesystem::path Checkpoints::begin(const std::string& name) {
  discard();
  std::filesystem::path partial = partial_folder(name);
  disk_.make_folder(partial);
  for (const StateFile file : state_files) disk_.write(partial / name_of(file), 0, {});
  return partial;
}

void Checkpoints::publish(const std::string& name, Step step, std::vector<FilePiece> pieces, const Scores& scores,
                          const std::optional<StoppingState>& stopping_state) {
  std::ranges::sort(pieces, {}, &FilePiece::offset);
  Json manifest{{"format", format}, {"step", step.number}, {"metrics", scores}};
  if (stopping_state) manifest["early_stopping"] = entry_for(*stopping_state);
  for (const StateFile file : state_files) manifest["files"][name_of(file)] = entry_for(digests_of(file, pieces));

  const std::filesystem::path partial = partial_folder(name);
  const bool exists = std::ranges::count(disk_.list(root_), folder_of(step).filename().string()) > 0;
  if (exists) {  // It was saved before it was evaluated.
    const auto is_saved = [&](StateFile file) {
      return digests_of(file, pieces).match(disk_, folder_of(step) / name_of(file));
    };
    const Json saved = manifest_in(disk_, folder_of(step));
    // Earlier formats hold the frozen tensors too, so the same state may have other bytes.
    const bool is_earlier = saved.contains("format") && saved.at("format") != format && !damage_of(step);
    if (is_earlier) manifest["format"] = 2, manifest["files"] = saved.at("files");
    if (is_earlier || std::ranges::all_of(state_files, is_saved)) {
      disk_.remove(partial);
      return disk_.replace(folder_of(step) / manifest_file, bytes_of(to_text(manifest, 2)));
    }
  }

  for (const StateFile file : state_files) {
    const std::uint64_t size = disk_.size(partial / name_of(file)).value_or(0);
    if (const std::int64_t covered = digests_of(file, pieces).bytes; std::cmp_not_equal(size, covered)) {
      throw Error(fmt::format("{} has {} bytes, and its pieces have {}", name_of(file), size, covered));
    }
  }
  sync_state_files(disk_, partial);
  disk_.write(partial / manifest_file, 0, bytes_of(to_text(manifest, 2)));
  disk_.sync(partial / manifest_file);
  disk_.sync(partial);
  if (exists) set_aside(step);
  disk_.rename(partial, folder_of(step));
  disk_.sync(root_);
}

void Checkpoints::discard() {
  for (const std::string& name : disk_.list(root_)) {
    if (name.starts_with(partial_prefix)) disk_.remove(root_ / name);
  }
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
    const auto damage = damage_of(step);
    if (!damage) {
      loaded.step = step;
      break;
    }
    loaded.damage.push_back(fmt::format("{} is damaged: {}", disk_.locate(folder_of(step)).string(), *damage));
  }
  if (loaded.step == Step()) {
    throw InputError(fmt::format("{}; there is no intact checkpoint. To start again from step 0, remove {}",
                                 loaded.damage.empty() ? "the checkpoints have vanished" : loaded.damage.front(),
                                 disk_.locate(root_).string()));
  }
  for (std::size_t age = 0; age < loaded.damage.size(); ++age) set_aside(steps[age]);
  return loaded;
}

std::filesystem::path Checkpoints::verified(Step step, StateFile file) const try {
  const Json manifest = manifest_in(disk_, folder_of(step));
  if (const int found = manifest.at("format"); found > format) {
    throw InputError(fmt::format("{} has format {}, and this version of Troupe reads only up to {}",
                                 disk_.locate(folder_of(step)).string(), found, format));
  }
  if (manifest.at("step") != step.number) throw CheckpointDamage("its manifest names another step");
  const auto expected = digests_in(manifest, file);
  if (!expected) throw CheckpointDamage(fmt::format("{} is malformed", manifest_file));
  std::filesystem::path path = folder_of(step) / name_of(file);
  if (!disk_.size(path)) throw CheckpointDamage(fmt::format("{} is missing", name_of(file)));
  if (!expected->match(disk_, path)) throw CheckpointDamage(fmt::format("{} fails its checksum", name_of(file)));
  return path;
} catch (const Json::exception&) {
  throw CheckpointDamage(fmt::format("{} is missing or malformed", manifest_file));
}

std::optional<FileDigests> Checkpoints::digests(Step step, StateFile file) const {
  return digests_in(manifest_in(disk_, folder_of(step)), file);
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

std::filesystem::path Checkpoints::partial_folder(const std::string& name) const {
  return root_ / fmt::format("{}-{}", partial_prefix, name);
}

std::optional<std::string> Checkpoints::damage_of(Step step) const try {
  for (const StateFile file : state_files) verified(step, file);
  return std::nullopt;
} catch (const CheckpointDamage& damage) {
  return damage.what();
}

void Checkpoints::set_aside(Step step) {
  const auto aside = root_ / fmt::format("damaged-{}", step.number);
  disk_.remove(aside);
  disk_.rename(folder_of(step), aside);
}

}  // namespace troupe::run
