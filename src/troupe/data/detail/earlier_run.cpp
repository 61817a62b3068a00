#include "troupe/data/detail/earlier_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/rows.hpp"
#include "troupe/data/detail/split.hpp"
#include "troupe/data/detail/text/passages.hpp"
#include "troupe/data/detail/text/unpacked_text.hpp"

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

/// A sorted digest of each sample, document or conversation.
std::vector<std::uint64_t> sorted_contents(const data::Dataset& samples) {
  const auto* const text = dynamic_cast<const UnpackedText*>(&samples);
  std::vector<std::uint64_t> contents;
  if (text != nullptr) contents = text->tokens().document_digests();
  if (const auto* const rows = dynamic_cast<const ChatRows*>(&samples)) {
    for (std::int64_t item = 0; item < rows->items(); ++item) contents.push_back(rows->content(item));
  }
  for (const data::Identity& sample : identities_of(samples)) contents.push_back(sample.content);
  std::ranges::sort(contents);
  return contents;
}

double share_of_samples(const data::Dataset* held, const data::Dataset& trained) {
  if (held == nullptr) return 0;
  const std::vector<std::uint64_t> contents = sorted_contents(*held);
  const std::vector<std::uint64_t> learnt = sorted_contents(trained);
  const auto known =
      std::ranges::count_if(contents, [&](std::uint64_t one) { return std::ranges::binary_search(learnt, one); });
  return contents.empty() ? 0 : static_cast<double>(known) / static_cast<double>(contents.size());
}

bool has_text_of(const data::Dataset& trained, const data::Dataset& held) {
  constexpr std::int64_t about_a_line = 32;  // Tokens.
  const auto* const trained_text = dynamic_cast<const UnpackedText*>(&trained);
  const auto* const held_text = dynamic_cast<const UnpackedText*>(&held);
  return trained_text != nullptr && held_text != nullptr &&
         has_passages_of(trained_text->tokens(), held_text->tokens(), about_a_line, 0.1);
}

/// Unrelated data has a stray sample in common, and many if its columns allow few different rows. Each job's own two
/// sides show how many.
bool has_trained_on(const data::Splits& earlier, const data::Splits& now) {
  constexpr double stray_share = 0.01;
  if (has_text_of(*earlier.train, *now.valid)) return true;
  const double known = share_of_samples(now.valid.get(), *earlier.train);
  return known > stray_share &&
         known > stray_share + (2 * std::max(share_of_samples(earlier.valid.get(), *earlier.train),
                                             share_of_samples(now.valid.get(), *now.train)));
}

/// The run that this one has gone on from, by its folder, its model or a checkpoint; empty if there is none.
fs::path run_before(const fs::path& run) {
  const Config job = Config::load(run / "job.toml");
  if (!job.holds<std::string>("model.from")) return {};
  std::error_code gone;
  fs::path folder = fs::canonical(job.path("model.from"), gone);
  if (fs::is_regular_file(folder, gone)) folder = folder.parent_path();
  if (folder.parent_path().filename() == "checkpoints") folder = folder.parent_path().parent_path();
  const bool is_run = fs::exists(folder / "run.json", gone) || fs::exists(folder / "quantized.json", gone);
  return !folder.empty() && is_run && fs::exists(folder / "job.toml", gone) ? folder : fs::path();
}

void expect_unlearnt(const Config& config, bool holds, const std::string& cause) {
  config.require(holds, "data.valid",
                 fmt::format("a file or folder of samples that model.from has not been trained on, since {}", cause));
}

std::string overlap_with(const fs::path& run, const Config& config) {
  return fmt::format("the run {} was trained on some that this {}", run.string(),
                     config.holds<double>("data.valid") ? "fraction holds out" : "job evaluates on");
}

/// Compares the held-out samples with the data of this run and of those before it, as far as that is still there.
void expect_unlearnt_by_any(fs::path run, const Config& config, const data::Splits& splits, const DataReader& read) {
  for (std::set<fs::path> seen; !run.empty() && seen.insert(run).second; run = run_before(run)) {
    const Config job = Config::load(run / "job.toml");
    if (!job.holds<std::string>("data.path")) continue;
    auto earlier = read_as_run(run, job.path("data.path"), edition_of(job) == 1, read);
    if (earlier && !is_data_of(run, *earlier) && job.holds<std::string>("model.from")) {
      const auto as_first = read_as_run(run, job.path("data.path"), true, read);
      if (as_first && is_data_of(run, *as_first)) earlier = as_first;
    }
    expect_unlearnt(config, !earlier || !has_trained_on(*earlier, splits), overlap_with(run, config));
  }
}

}  // namespace

data::Splits read_after_run(const fs::path& run, const Config& config, const DataReader& read) {
  data::Splits splits = read(config);
  if (run.empty() || is_first_edition() || !splits.valid || is_data_of(run, splits)) return splits;
  const Config job = Config::load(run / "job.toml");
  if (!config.holds<double>("data.valid") || !job.holds<std::string>("data.path")) {
    expect_unlearnt_by_any(run, config, splits, read);
    return splits;
  }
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
    expect(!has_trained_on(*same, splits), overlap_with(run, config));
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
