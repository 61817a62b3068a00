#include "troupe/data/detail/earlier_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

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
  fs::path folder = fs::canonical(weights, gone);
  if (gone) return {};
  if (fs::is_regular_file(folder, gone)) folder = folder.parent_path();
  if (fs::path run = linked_run(folder); !run.empty()) folder = std::move(run);
  if (folder.parent_path().filename() == "checkpoints") folder = folder.parent_path().parent_path();
  const bool is_run = fs::exists(folder / "run.json", gone) || fs::exists(folder / "quantized.json", gone);
  return is_run && fs::exists(folder / "job.toml", gone) ? folder : fs::path();
}

/// The runs that a job's model and adapters come from, and those that they have gone on from.
void add_runs_before(const Config& job, std::vector<fs::path>& runs) {
  for (const char* const key : {"model.from", "lora.from"}) {
    if (!job.entries().contains(key) || !job.holds<std::string>(key)) continue;
    const fs::path run = run_behind(job.path(key));
    if (run.empty() || std::ranges::count(runs, run) > 0) continue;
    runs.push_back(run);
    add_runs_before(Config::load(run / "job.toml"), runs);
  }
}

/// As the run has recorded it. Troupe 0.1 did not, so the data of its runs is read again if it is still there.
std::optional<Learnt> learnt_by(const fs::path& run, const DataReader& read) {
  if (auto recorded = Learnt::read(run / "learnt.bin")) return recorded;
  const Config job = Config::load(run / "job.toml");
  if (!job.holds<std::string>("data.path")) return {};
  auto data = read_as_run(run, job.path("data.path"), edition_of(job) == 1, read);
  if (data && !is_data_of(run, *data) && job.holds<std::string>("model.from")) {
    const auto as_first = read_as_run(run, job.path("data.path"), true, read);
    if (as_first && is_data_of(run, *as_first)) data = as_first;
  }
  return data ? std::optional(Learnt(*data)) : std::nullopt;
}

void expect_unlearnt(const Config& config, bool holds, const std::string& cause) {
  config.require(holds, "data.valid",
                 fmt::format("a file or folder of samples that model.from has not been trained on, since {}", cause));
}

std::string overlap_with(const fs::path& run, const Config& config) {
  return fmt::format("the run {} was trained on some that this {}", run.string(),
                     config.holds<double>("data.valid") ? "fraction holds out" : "job evaluates on");
}

/// Compares the held-out samples with what this run, which may be empty, and all others behind the job have learnt.
void expect_unlearnt_by_any(const fs::path& run, const Config& config, const data::Splits& splits,
                            const DataReader& read) {
  std::vector<fs::path> runs;
  if (!run.empty()) {
    runs.push_back(fs::canonical(run));
    add_runs_before(Config::load(run / "job.toml"), runs);
  }
  add_runs_before(config, runs);
  for (const fs::path& each : runs) {
    const auto learnt = learnt_by(each, read);
    expect_unlearnt(config, !learnt || !learnt->overlaps_valid(splits), overlap_with(each, config));
  }
}

}  // namespace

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
    expect(!Learnt(*same).overlaps_valid(splits), overlap_with(run, config));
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
