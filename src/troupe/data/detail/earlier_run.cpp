#include "troupe/data/detail/earlier_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/learnt.hpp"
#include "troupe/data/detail/run_link.hpp"
#include "troupe/data/detail/split.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view learnt_name = "learnt.bin";

/// The first did not name itself.
int edition_of(const Config& saved) { return saved.find<int>("edition").value_or(1); }

/// Reads a job's data by the rules of an edition, and splits it by those of the first if asked to.
data::Splits read_by_rules(const Config& job, int edition, bool splits_as_first, const DataReader& read) {
  struct Restore {
    ~Restore() {
      use_edition(latest_edition);
      use_first_split(false);
    }
  } const restore;
  use_edition(edition);
  use_first_split(splits_as_first);
  return read(job);
}

/// Nothing if the run's job cannot read that path: it may be gone, or hold data of another form.
std::optional<data::Splits> read_as_run(const fs::path& run, const fs::path& path, bool splits_as_first,
                                        const DataReader& read) try {
  const Config job = Config::load(run / "job.toml", {"data.path=" + path.string()});
  return read_by_rules(job, edition_of(job), splits_as_first, read);
} catch (const InputError&) {
  return {};
}

/// Whether these are the samples, and the split, whose fingerprint the run has recorded.
bool is_data_of(const fs::path& run, const data::Splits& splits) {
  const std::uint64_t fingerprint = derive(splits.train->fingerprint(), splits.valid ? splits.valid->fingerprint() : 0);
  return std::ranges::any_of(std::array{run / "run.json", run / "quantized.json"}, [&](const fs::path& record) {
    std::error_code absent;
    return fs::exists(record, absent) && member(read_json(record, 16 << 20), "data") == fingerprint;
  });
}

/// The run that has made the weights at this path: its folder, model or checkpoint, or an export. Empty if none has.
fs::path run_behind(const fs::path& weights) {
  std::error_code gone;
  fs::path folder = fs::weakly_canonical(weights, gone);
  if (gone) return {};
  if (fs::is_regular_file(folder, gone)) folder = folder.parent_path();
  if (fs::path run = linked_run(folder); !run.empty()) folder = std::move(run);
  if (folder.parent_path().filename() == "checkpoints") folder = folder.parent_path().parent_path();
  const bool is_run = fs::exists(folder / "run.json", gone) || fs::exists(folder / "quantized.json", gone);
  return is_run && fs::exists(folder / "job.toml", gone) ? folder : fs::path();
}

/// The runs that a job's model and adapters come from.
std::vector<fs::path> runs_behind(const Config& job) {
  std::vector<fs::path> runs;
  const auto is_given = [&](const char* key) { return job.entries().contains(key) && job.holds<std::string>(key); };
  const auto add = [&](const fs::path& weights) {
    if (fs::path run = run_behind(weights); !run.empty()) runs.push_back(std::move(run));
  };
  // A local model has its absolute path by now. What else there is, is a name on the hub and must stay one.
  if (is_given("model.from") && job.get<std::string>("model.from").starts_with('/')) add(job.path("model.from"));
  if (is_given("lora.from")) add(job.path("lora.from"));
  return runs;
}

/// Those, this `run` unless it is empty, and all that they have gone on from, as far as they are still there.
std::vector<fs::path> all_runs_behind(const Config& job, const fs::path& run) try {
  std::vector<fs::path> runs;
  std::vector<fs::path> waiting = runs_behind(job);
  if (!run.empty()) waiting.push_back(fs::canonical(run));
  while (!waiting.empty()) {
    const fs::path next = waiting.back();
    waiting.pop_back();
    if (std::ranges::count(runs, next) > 0) continue;
    runs.push_back(next);
    std::ranges::copy(runs_behind(Config::load(next / "job.toml")), std::back_inserter(waiting));
  }
  return runs;
} catch (const InputError& error) {
  throw InputError(
      fmt::format("{}\nThe job's model comes from that run, which tells what it was trained on. Repair the file, or "
                  "move the run away.",
                  error.what()));
}

/// By the run, and then by those before it. Troupe 0.1 kept no record, so its data is read again if it is still there.
std::vector<Learnt> learnt_by(const fs::path& run, const DataReader& read) {
  if (auto recorded = read_learnt(run / learnt_name); !recorded.empty()) return recorded;
  const Config job = Config::load(run / "job.toml");
  if (!job.holds<std::string>("data.path")) return {};
  auto data = read_as_run(run, job.path("data.path"), edition_of(job) == 1, read);
  if (data && !is_data_of(run, *data) && job.holds<std::string>("model.from")) {
    const auto as_first = read_as_run(run, job.path("data.path"), true, read);
    if (as_first && is_data_of(run, *as_first)) data = as_first;
  }
  if (!data) return {};
  return {Learnt::of(*data->train)};
}

void expect_unlearnt(const Config& config, bool holds, const std::string& cause) {
  config.require(holds, "data.valid",
                 fmt::format("a file or folder of samples that model.from has not been trained on, since {}", cause));
}

void expect_no_overlap(const Config& config, const data::Splits& splits, const Learnt& learnt, const std::string& run) {
  const std::optional<double> share = learnt.overlap_with_valid(splits);
  expect_unlearnt(config, !share,
                  fmt::format("{} was trained on some that this {}: about {:.0f}% of them", run,
                              config.holds<double>("data.valid") ? "fraction holds out" : "job evaluates on",
                              100 * share.value_or(0)));
}

/// Compares the held-out samples with what this run, which may be empty, and all others behind the job have learnt.
void expect_unlearnt_by_any(const fs::path& run, const Config& config, const data::Splits& splits,
                            const DataReader& read) {
  for (const fs::path& each : all_runs_behind(config, run)) {
    for (std::string name = "the run "; const Learnt& learnt : learnt_by(each, read)) {
      expect_no_overlap(config, splits, learnt, std::exchange(name, "a run before ") + each.string());
    }
  }
}

}  // namespace

std::string record_of_learnt(const Config& config, const data::Dataset& train) {
  std::vector runs{Learnt::of(train)};
  for (const fs::path& run : runs_behind(config)) {
    for (Learnt& earlier : read_learnt(run / learnt_name)) {
      const auto is_same = [&](const Learnt& other) {
        return other.samples.digests == earlier.samples.digests && other.passages.digests == earlier.passages.digests;
      };
      if (std::ranges::none_of(runs, is_same)) runs.push_back(std::move(earlier));
    }
  }
  return encode_learnt(runs);
}

data::Splits read_after_run(const fs::path& run, const Config& config, const DataReader& read) {
  data::Splits splits = read(config);
  if (is_first_edition() || !splits.valid || (!run.empty() && is_data_of(run, splits))) return splits;
  if (run.empty() || !config.holds<double>("data.valid") ||
      !Config::load(run / "job.toml").holds<std::string>("data.path")) {
    expect_unlearnt_by_any(run, config, splits, read);
    return splits;
  }
  const Config job = Config::load(run / "job.toml");
  const auto expect = [&](bool holds, const std::string& cause) { expect_unlearnt(config, holds, cause); };

  const fs::path path = config.path("data.path");
  const bool is_first = edition_of(job) == 1;
  for (const bool splits_as_first : {false, true}) {
    // A later run splits as the first edition did only if it has gone on from one.
    if (splits_as_first ? !is_first && !job.holds<std::string>("model.from") : is_first) continue;
    const auto same = read_as_run(run, path, splits_as_first, read);
    if (!same || !is_data_of(run, *same)) continue;
    expect(job.holds<double>("data.valid"), fmt::format("the run {} held out no fraction of this data", run.string()));
    const auto fraction = job.get<double>("data.valid");
    config.require(config.get<double>("data.valid") <= fraction, "data.valid",
                   fmt::format("at most {}, since the run {} was trained on the rest", fraction, run.string()));
    const bool has_own_rule = config.holds<std::string>("data.group") || config.holds<std::string>("data.time");
    if (splits_as_first && !has_own_rule) return read_by_rules(config, latest_edition, splits_as_first, read);
    // Another label has other classes to take the fraction from, and groups or times choose other rows.
    expect_no_overlap(config, splits, Learnt::of(*same->train), "the run " + run.string());
    return splits;
  }

  std::error_code gone;
  expect(!fs::equivalent(path, job.path("data.path"), gone),
         fmt::format("{} is no longer as the run {} has recorded it, and a fraction would now hold out other samples",
                     path.string(), run.string()));
  expect_unlearnt_by_any(run, config, splits, read);
  return splits;
}

}  // namespace troupe::detail
