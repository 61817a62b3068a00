#include "monitoring/report.hpp"

#include <algorithm>
#include <numeric>

#include "monitoring/page_data.hpp"

namespace troupe::monitoring {
namespace {

constexpr int report_format = 1;

constexpr std::string_view blank_page =
#include "monitoring/page.inc"
    ;

std::vector<std::string> scored_metrics(const Outline& outline) {
  std::vector<std::string> names;
  if (outline.valid_samples == 0) return names;
  for (const Outline::Metric& metric : outline.metrics) names.push_back(metric.name);
  return names;
}

Json answers_of(const History& history) {
  Json rows = Json::array();
  for (const auto& [step, replies] : history.replies()) {
    for (const auto& [prompt, answer] : replies) rows.push_back({step.number, prompt, answer});
  }
  return rows;
}

Json marks_of(const std::deque<Mark>& marks) {
  Json rows = Json::array();
  for (const Mark& mark : marks) {
    rows.push_back({mark.kind, mark.step.number, mark.time, mark.text, mark.workers, mark.more});
  }
  return rows;
}

Json slots_of(const Board& board) {
  Json slots = Json::array();
  for (int slot = 0; slot < std::ssize(board.slots); ++slot) {
    const SlotFigures& figures = board.of(slot);
    slots.push_back({{"restarts", board.history->restarts(slot)}, {"seconds", figures.seconds}});
    if (figures.joins == 0) continue;
    Json& row = slots.back();
    row["host"] = figures.last_seen.host;
    row["device"] = figures.last_seen.device;
    row["share"] = figures.share;
    row["pace"] = figures.pace();
    row["lag"] = figures.lag_seconds / std::max(std::reduce(figures.seconds.begin(), figures.seconds.end()), 1.0);
    row["memory"] = figures.vitals.memory;
    for (const GpuReading& gpu : figures.vitals.gpus) {
      row["gpu"] = {gpu.utilization, gpu.memory_used, gpu.temperature, gpu.power};
    }
  }
  for (const Status::Worker& worker : board.status.workers) {
    if (worker.slot < std::ssize(slots)) slots[worker.slot]["pid"] = worker.pid;
  }
  return slots;
}

}  // namespace

std::string report_data(const Run& run, const Board& board, double time, Audience audience) {
  std::deque<Mark> own_marks = board.history->starts();
  std::erase_if(own_marks, [&](const Mark& start) { return start.time == board.began; });  // The board has this one.
  for (const Mark& mark : board.marks) add_mark(own_marks, mark);
  const Status& status = board.status;
  const Json json{{"format", report_format},
                  {"run", run.record.id},
                  {"name", board.name},
                  {"origin", run.record.origin ? origin_json(*run.record.origin) : Json()},
                  {"live", audience == Audience::live && status.live()},
                  {"time", time},
                  {"state", name_of(status.state)},
                  {"message", status.message},
                  {"step", status.step.number},
                  {"last_step", status.last_step.number},
                  {"speed", board.speed.samples_a_second},
                  {"tokens_a_sample", board.work.tokens},
                  {"environment_steps_a_sample", board.work.environment_steps},
                  {"share_of_peak", board.speed.share_of_peak},
                  {"seconds_left", board.speed.seconds_left},
                  {"saved", board.saved.number},
                  {"recoveries", board.recoveries},
                  {"starts", board.starts},
                  {"points", points_of(*board.history)},
                  {"metrics", metrics_of(*board.history, scored_metrics(run.workload->outline()))},
                  {"figures", figures_of(*board.history)},
                  {"answers", answers_of(*board.history)},
                  {"mistakes", board.mistakes ? Json::parse(*board.mistakes) : Json()},
                  {"logged_marks", marks_of(board.history->marks())},
                  {"own_marks", marks_of(own_marks)},
                  {"slots", slots_of(board)},
                  {"job", run.job_text}};
  return script_text(json);
}

std::string report_page(std::string_view data) { return filled_page(blank_page, data); }

}  // namespace troupe::monitoring
