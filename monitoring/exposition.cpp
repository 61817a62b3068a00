#include "monitoring/exposition.hpp"

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <cmath>

namespace troupe::monitoring {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;

/// Gathers series into their families.
class Exposition {
 public:
  using Labels = std::vector<ClientMetric::Label>;

  ClientMetric& add(MetricType type, std::string_view name, std::string_view help, Labels labels = {}) {
    const auto [place, is_new] = places_.try_emplace(name, families_.size());
    if (is_new) families_.push_back({"troupe_" + std::string(name), std::string(help), type});
    return families_[place->second].metric.emplace_back(ClientMetric{.label = std::move(labels)});
  }

  void counter(std::string_view name, std::string_view help, double value, Labels labels = {}) {
    add(MetricType::Counter, name, help, std::move(labels)).counter.value = value;
  }

  void gauge(std::string_view name, std::string_view help, double value, Labels labels = {}) {
    add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = value;
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string_view, std::size_t> places_;
};

/// Prometheus refuses a whole scrape over one label that is not UTF-8.
std::string printable(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return name;
}

void expose_speed(Exposition& out, const Speed& speed) {
  const auto if_known = [&](std::string_view name, std::string_view help, double value) {
    if (value > 0) out.gauge(name, help, value);
  };
  out.gauge("samples_per_second", "The speed of the last few seconds of steps.", speed.samples_a_second);
  if_known("tokens_per_second", "That speed in tokens.", speed.tokens_a_second);
  if_known("environment_steps_per_second", "That speed in steps of all environments.",
           speed.environment_steps_a_second);
  if_known("flops_per_second", "That speed in the FLOPs that the model needs.", speed.flops_a_second);
  if_known("peak_flops_ratio", "Those as a share of the GPUs' dense bf16 peak (MFU).", speed.share_of_peak);
}

void expose_steps(Exposition& out, const Board& board) {
  out.counter("steps_total", "Steps committed, replayed ones included.", board.steps);
  out.counter("samples_total", "Samples in those steps.", board.samples);
  out.counter("skipped_steps_total", "Steps whose gradient was not finite.", board.skipped);
  out.gauge("step", "The last step in the log.", board.status.step.number);
  out.gauge("planned_steps", "The step at which the job ends.", board.status.last_step.number);
  expose_speed(out, board.speed);
  out.gauge("last_step_timestamp_seconds", "When the last step ended.", board.latest ? board.latest->time : 0);

  auto& histogram = out.add(MetricType::Histogram, "step_duration_seconds", "How long steps take.").histogram;
  histogram.sample_sum = board.step_seconds;
  for (std::size_t i = 0; i < board.steps_within.size(); ++i) {
    histogram.sample_count += board.steps_within[i];
    histogram.bucket.push_back(
        {histogram.sample_count, i < Board::step_bounds.size() ? Board::step_bounds[i] : HUGE_VAL});
  }
}

void expose_learning(Exposition& out, const Board& board) {
  constexpr std::string_view about_loss = "The mean loss of the last step, and of the last evaluation.";
  if (board.latest) {
    const StepResult& result = board.latest->result;
    out.gauge("loss", about_loss, result.loss, {{"split", "train"}});
    out.gauge("gradient_norm", "Of the last step, before clipping.", result.gradient_norm);
    out.gauge("learning_rate", "Of the last step.", result.learning_rate);
  }
  for (const auto& [name, value] : board.step_figures()) {
    out.gauge("step_figure", "Each figure that the last step has reported beside its loss.", value, {{"name", name}});
  }
  for (const auto& [name, score] : board.scores) {
    name == "loss" ? out.gauge("loss", about_loss, score, {{"split", "valid"}})
                   : out.gauge("metric", "Each metric of the last evaluation.", score, {{"name", name}});
  }
}

void expose_coordinator(Exposition& out, const Board& board, const ProcessFigures& process) {
  for (int number = 0; number < static_cast<int>(Status::State::interrupted); ++number) {
    const auto state = static_cast<Status::State>(number);
    out.gauge("state", "1 for the job's state, and 0 for the others.", board.status.state == state ? 1 : 0,
              {{"state", std::string(name_of(state))}});
  }
  out.gauge("workers", "Workers in the job.", board.status.workers.size());
  out.counter("recoveries_total", "Times that training went on after a failure.", board.recoveries);
  out.counter("starts_total", "Coordinators that this run has had.", board.starts);
  out.gauge("start_timestamp_seconds", "When this coordinator began.", board.began);
  out.counter("checkpoints_total", "Checkpoints written.", board.checkpoints);
  out.counter("checkpoint_failures_total", "Checkpoints that failed.", board.failed_checkpoints);
  out.gauge("checkpoint_step", "The step of the newest checkpoint.", board.saved.number);
  out.gauge("checkpoint_age_seconds", "Since this coordinator last saved, or else began.",
            process.time - board.saved_at);
  out.gauge("coordinator_memory_bytes", "The coordinator's resident memory.", process.memory);
  for (const auto& [actor, waiting] : process.mail) {
    out.gauge("mailbox_depth", "Messages that wait for each of the coordinator's actors.", waiting, {{"actor", actor}});
  }
}

/// These stay when a worker goes, and its replacement adds to them.
void expose_slot(Exposition& out, const SlotFigures& figures, const ClientMetric::Label& slot) {
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    out.counter("worker_seconds_total", "Each worker's time, by phase.", figures.seconds[phase],
                {{"phase", phase_names[phase]}, slot});
  }
  out.counter("vote_seconds_total", "Each worker's wait from votes to commits.", figures.vote_seconds, {slot});
  out.counter("worker_lag_seconds_total", "How much later than all others each worker has begun steps or voted.",
              figures.lag_seconds, {slot});
  out.counter("reduced_bytes_total", "The gradients that each worker has reduced, as f32.", figures.reduced_bytes,
              {slot});
  out.counter("worker_restarts_total", "Workers that have taken over a slot.", figures.restarts(), {slot});
}

void expose_worker(Exposition& out, const Status::Worker& worker, const SlotFigures& figures) {
  const ClientMetric::Label slot{"slot", std::to_string(worker.slot)};
  const Vitals& vitals = figures.vitals;
  out.gauge("worker_info", "Where each worker runs.", 1,
            {{"device", printable(worker.device)}, {"host", printable(worker.host)}, slot});
  out.gauge("worker_micro_batches", "Each worker's share of a step.", figures.share, {slot});
  out.gauge("worker_micro_batch_seconds", "How long each worker has lately taken for a micro-batch.", figures.pace(),
            {slot});
  out.gauge("worker_memory_bytes", "Each worker's resident memory.", vitals.memory, {slot});
  out.gauge("worker_mailbox_depth", "Messages that wait for each worker's actors.", vitals.mail, {slot});

  if (vitals.gpus.empty()) return;
  const auto if_known = [&](std::string_view name, std::string_view help, double value) {
    if (!std::isnan(value)) out.gauge(name, help, value, {slot});
  };
  const GpuReading& gpu = vitals.gpus.front();
  if_known("gpu_utilization_ratio", "The share of time in which each worker's GPU ran a kernel.", gpu.utilization);
  if_known("gpu_memory_used_bytes", "The memory in use on each worker's GPU.", gpu.memory_used);
  if_known("gpu_memory_capacity_bytes", "All the memory of each worker's GPU.", gpu.memory_total);
  if_known("gpu_temperature_celsius", "Of each worker's GPU.", gpu.temperature);
  if_known("gpu_power_watts", "What each worker's GPU draws.", gpu.power);
}

}  // namespace

std::string expose(const Board& board, const ProcessFigures& process) {
  Exposition out;
  expose_steps(out, board);
  expose_learning(out, board);
  expose_coordinator(out, board, process);
  for (int slot = 0; slot < std::ssize(board.slots); ++slot) {
    expose_slot(out, board.slots[slot], {"slot", std::to_string(slot)});
  }
  for (const Status::Worker& worker : board.status.workers) expose_worker(out, worker, board.of(worker.slot));
  return out.text();
}

}  // namespace troupe::monitoring
