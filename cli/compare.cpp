#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "monitoring/comparison.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"
#include "troupe/metrics/detail/metric.hpp"

namespace troupe::cli {
namespace {

using monitoring::ComparedRun;

/// Only its program knows that of a user's own metric.
std::optional<bool> is_higher_better(const std::string& metric) {
  if (const detail::BuiltinMetric* const builtin = detail::find_metric(metric)) return builtin->higher_is_better;
  return metric == "return" ? std::optional(true) : std::nullopt;
}

void count_scores(ComparedRun& compared, Step step, const run::Scores& scores) {
  for (const auto& [name, value] : scores) {
    auto& [last, best] = compared.scores[name];
    last = {step, value};
    const std::optional<bool> higher = is_higher_better(name);
    if (higher && run::beats(scores, best ? std::optional(best->score) : std::nullopt, {name, *higher})) best = last;
  }
}

void read_log(ComparedRun& compared, const run::RunFolder& folder) {
  run::Log(run::real_disk(), folder.log()).read_lines([&](std::string_view line) {
    const auto entry = run::LogEntry::parse(line);
    if (!entry) return true;
    compared.history.add(*entry);
    if (const auto* const scores = std::get_if<run::Scores>(&entry->event))
      count_scores(compared, entry->step, *scores);
    return true;
  });
}

ComparedRun read_run(const run::RunFolder& folder) {
  run::Disk& disk = run::real_disk();
  const std::optional<run::RunRecord> record = run::RunRecord::read(disk, folder);
  // A quantized model has no scores, but `runs/*` often names one.
  if (!record && !disk.size(folder.quantized_record())) {
    throw InputError(fmt::format("{} is not a run folder: it has no run.json", folder.root.string()));
  }
  ComparedRun compared{.name = (folder.root / "").parent_path(), .state = "quantized"};
  compared.job = Config::load(folder.job()).entries();
  compared.job.emplace("edition", "1");  // The first did not name itself.
  if (!record) return compared;

  const run::Status status = disk.size(folder.status()) ? read_status(folder) : run::Status();
  compared.id = record->id;
  compared.state = name_of(status.state);
  compared.step = status.step;
  compared.last_step = status.last_step;
  compared.origin = record->origin;
  compared.data = record->data;
  read_log(compared, folder);
  return compared;
}

/// The flag is easily taken for one without a value, which would make a run its file.
void expect_page_name(const std::filesystem::path& file) {
  std::error_code absent;
  if (is_directory(file, absent)) {
    throw InputError(fmt::format("--html needs the name of a file to write, and {} is a folder", file.string()));
  }
  if (!is_directory(absolute(file).parent_path(), absent)) {
    throw InputError(fmt::format("--html: there is no folder {}", file.parent_path().string()));
  }
  if (exists(file, absent) && (!is_regular_file(file, absent) || !file.extension().string().starts_with(".htm"))) {
    throw InputError(fmt::format("--html would overwrite {}, which is not a page; give it a name such as compare.html",
                                 file.string()));
  }
}

}  // namespace

void compare(const CompareOptions& options) {
  if (!options.html.empty()) expect_page_name(options.html);
  std::vector<ComparedRun> runs;
  for (const std::filesystem::path& folder : options.runs) {
    std::error_code absent;
    const bool is_page = folder.extension() == ".html" && is_regular_file(folder, absent);  // Of an earlier `runs/*`.
    const bool was_refused =
        std::filesystem::exists(folder / ".lock", absent) && !std::filesystem::exists(folder / "run.json", absent);
    if (!is_page && !was_refused) runs.push_back(read_run({folder}));
  }
  if (runs.empty()) throw InputError("expected a run folder to compare");
  if (!options.html.empty()) run::real_disk().replace(absolute(options.html), run::bytes_of(comparison_page(runs)));
  detail::TerminalOutput().print(options.json ? comparison_json(runs) : comparison_table(runs));
}

}  // namespace troupe::cli
