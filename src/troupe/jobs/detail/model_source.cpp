// docs/commands.md lists the files of a run folder, and docs/failures.md those of a checkpoint.

#include "troupe/jobs/detail/model_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/hub/detail/checksum.hpp"
#include "troupe/jobs/detail/frozen_weights.hpp"
#include "troupe/ops/quantization.hpp"
#include "troupe/store/detail/digests.hpp"
#include "troupe/store/detail/header.hpp"
#include "troupe/store/quantized_files.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// Null unless it is there and whole.
Json record_in(const fs::path& file) {
  return is_there(file) ? Json::parse(read_file(file, 16 << 20), nullptr, /*allow_exceptions=*/false) : Json();
}

/// What a checkpoint's manifest says of its weights; null for any other folder.
Json manifest_entry(const fs::path& folder) {
  return member(member(record_in(folder / "manifest.json"), "files"), weights_name);
}

bool has_own_job(const fs::path& folder) {
  return is_there(folder / "job.toml") &&
         (is_there(folder / "run.json") || is_there(folder / "quantized.json") || !manifest_entry(folder).is_null());
}

/// The folder with the job that has made the weights in this one; empty if no job of Troupe's has.
fs::path run_of(const fs::path& folder) {
  if (has_own_job(folder)) return folder;
  if (folder.parent_path().filename() == "checkpoints" && has_own_job(folder.parent_path().parent_path())) {
    return folder.parent_path().parent_path();
  }
  if (manifest_entry(folder).is_null()) return {};
  throw InputError(
      fmt::format("{} is a checkpoint without its run, which has the model's sizes and how its data was prepared; copy "
                  "the run's job.toml, preparation.json and any published.json into it",
                  folder.string()));
}

/// By their steps.
std::map<std::int64_t, fs::path> checkpoints_of(const fs::path& run) {
  constexpr std::string_view prefix = "step-";
  std::map<std::int64_t, fs::path> found;
  std::error_code none;
  for (const fs::directory_entry& entry : fs::directory_iterator(run / "checkpoints", none)) {
    const std::string name = entry.path().filename();
    std::int64_t step = 0;
    if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), step);
    if (step > 0 && is_there(entry.path() / "manifest.json")) found[step] = entry.path();
  }
  return found;
}

/// A run that has been extended still has the model of its earlier end, which its checkpoints have overtaken.
fs::path latest_weights(const fs::path& run) {
  const auto checkpoints = checkpoints_of(run);
  const bool has_finished = member(record_in(run / "status.json"), "state") == "finished";
  const bool has_model = is_there(run / weights_name) || is_there(run / shard_index_name);
  if (has_model && (has_finished || checkpoints.empty())) return run;
  if (checkpoints.empty()) throw InputError(fmt::format("{} has no checkpoint yet", run.string()));
  return checkpoints.rbegin()->second;
}

/// Whether a file with this SHA-256 is what a manifest's entry describes.
bool fits_entry(const Json& entry, const fs::path& file, const std::string& sum) {
  if (member(entry, "sha256") == sum) return true;
  const MappedFile mapped(file, MappedFile::Access::whole);
  std::span<const std::byte> rest = mapped.bytes();
  for (const Json& text : member(entry, "pieces")) {
    const auto piece = Digest::parse(text.is_string() ? text.get<std::string>() : "");
    if (!piece || piece->bytes > std::ssize(rest)) return false;
    if (content_digest(rest.first(piece->bytes)) != piece->xxh3) return false;
    mapped.release(rest.first(piece->bytes));
    rest = rest.subspan(piece->bytes);
  }
  return rest.empty();
}

/// Whether a file in a checkpoint or a run is known not to be what was saved. A run's model may be a copy of one of its
/// checkpoints', whose manifest then vouches for it.
bool fails_checksum(const fs::path& file, const std::string& sum) {
  const fs::path folder = file.parent_path();
  const bool has_sums = is_there(folder / "model.sha256");
  const auto sums = parse_sha256_lines(has_sums ? read_file(folder / "model.sha256", 16 << 20) : "");
  const auto own = sums.find(file.filename().string());
  if (own != sums.end() && own->second == sum) return false;
  if (file.filename() != weights_name) return own != sums.end();

  std::vector<Json> entries(1, manifest_entry(folder));
  for (const auto& [step, checkpoint] : checkpoints_of(folder)) entries.push_back(manifest_entry(checkpoint));
  std::erase_if(entries, [](const Json& entry) { return !entry.contains("sha256") && !entry.contains("pieces"); });
  return (has_sums || !entries.empty()) &&
         std::ranges::none_of(entries, [&](const Json& entry) { return fits_entry(entry, file, sum); });
}

SavedTensors dequantized_tensors(const fs::path& file) {
  const auto state = std::make_shared<const QuantizedState>(safetensors::load_quantized(file));
  SavedTensors tensors;
  for (const auto& plain : state->plain) {
    const TensorType& type = plain.second.type();
    tensors[plain.first] = {plain.first,
                            {type.dtype == DType::f32 ? "F32" : to_string(type), type.shape, file},
                            [state, &plain] { return plain.second; }};
  }
  for (const auto& codes : state->quantized) {
    tensors[codes.first] = {codes.first, {"F32", codes.second.shape, file}, [state, &codes] {
                              return dequantize(QuantizedTensor(codes.second, Device::cpu())).read();
                            }};
  }
  set_digests(tensors);
  return tensors;
}

/// The first edition's: of a thousand places in each file.
std::uint64_t sampled_digest(std::uint64_t key, const fs::path& file) {
  constexpr std::size_t places = 1024;
  constexpr std::size_t run = 256;
  const MappedFile mapped(file, MappedFile::Access::scattered);
  const std::size_t size = mapped.bytes().size();
  for (std::size_t at = 0; at < size; at += std::max(run, size / places)) {
    const auto place = mapped.bytes().subspan(at, std::min(run, size - at));
    key = digest(key, place);
    mapped.release(place);
  }
  return key;
}

std::uint64_t whole_digest(std::uint64_t key, const fs::path& file, bool is_ours) {
  const std::string sum = cached_sha256(file);
  if (is_ours && fails_checksum(file, sum)) {
    throw InputError(
        fmt::format("{} is damaged: it fails its checksum; start from an intact checkpoint", file.string()));
  }
  return content_digest(std::as_bytes(std::span(sum)), key);
}

}  // namespace

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

ModelSource ModelSource::at(const fs::path& path) {
  std::error_code reported_by_opening;
  const bool is_folder = fs::is_directory(path, reported_by_opening);
  ModelSource source{.weights = path, .folder = is_folder ? path : fs::path()};
  if (is_first_edition()) return source;

  const fs::path real = fs::canonical(path, reported_by_opening);  // It may be a link such as "latest".
  if (const fs::path run = real.empty() ? real : run_of(is_folder ? real : real.parent_path()); !run.empty()) {
    const fs::path latest = run == real ? latest_weights(run) : real;
    return {latest == real ? path : latest, run, Config::load(run / "job.toml")};
  }
  // Naming the file and not its folder is how one passes over the config.json of another program.
  if (is_model_name(path.filename()) && is_there(path.parent_path() / "preparation.json")) {
    source.folder = path.parent_path();
  }
  return source;
}

fs::path ModelSource::find(std::string_view name) const {
  return !folder.empty() && is_there(folder / name) ? folder / name : fs::path();
}

SavedTensors ModelSource::tensors() const {
  if (!find("quantized.json").empty()) return dequantized_tensors(folder / weights_name);
  SavedTensors saved = saved_tensors(safetensors::Weights(weights));
  if (!job || saved.empty()) return saved;
  const fs::path holder = fs::canonical(saved.begin()->second.entry.file).parent_path();
  const Json entry = manifest_entry(holder);
  if (entry.is_null()) return saved;
  const bool has_frozen = adapter_scale() || !read_words(*job, "model.freeze").empty();
  if (holder == folder && has_frozen && entry.contains("pieces") && find(frozen_record_name).empty()) {
    throw InputError(fmt::format(
        "{} is a checkpoint without its run's frozen weights; start from it within its run, or from an export",
        folder.string()));
  }
  add_frozen_tensors(saved, folder);
  return saved;
}

std::string ModelSource::fingerprint(const SavedTensors& saved) const {
  std::set<fs::path> files;
  std::uint64_t key = 0;
  for (const auto& [name, tensor] : saved) {
    if (tensor.is_frozen) {
      key = derive(key, tensor.digest());  // They move to another file when their run finishes.
    } else {
      files.insert(tensor.entry.file);
    }
  }
  for (const fs::path& file : files) {
    key = is_first_edition() ? sampled_digest(key, file) : whole_digest(key, file, job.has_value());
  }
  return fmt::format("{:016x}", key);
}

std::optional<double> ModelSource::adapter_scale() const {
  const auto rank = job ? job->find<double>("lora.rank") : std::nullopt;
  if (!rank) return {};
  return job->get("lora.alpha", *rank) / *rank;
}

}  // namespace troupe::detail
