#include "monitoring/progress.hpp"

#include <fmt/format.h>

#include "monitoring/wording.hpp"

namespace troupe::monitoring {
namespace {

constexpr std::size_t lines_averaged = 50;

}  // namespace

void Progress::stepped(const StepRecord& record, std::int64_t samples) {
  // The time between steps includes the wait for a commit, but also any pause, which says nothing of the speed.
  const double own = to_seconds(record.duration);
  const double between = record.time - latest_.time;
  totals_.seconds += between >= own && between < 2 * own ? between : own;
  totals_.samples += samples;
  ++totals_.steps;
  latest_ = record;
}

std::optional<std::string> Progress::line(const SampleWork& work, double peak_flops) {
  if (totals_.steps == shown_.back().steps) return std::nullopt;
  const Totals before = shown_.front();
  shown_.push_back(totals_);
  if (shown_.size() > lines_averaged) shown_.pop_front();

  const double seconds = std::max(totals_.seconds - before.seconds, 1e-9);
  const double seconds_a_step = seconds / static_cast<double>(totals_.steps - before.steps);
  const double samples_a_second = static_cast<double>(totals_.samples - before.samples) / seconds;
  speed_ = {.samples_a_second = samples_a_second,
            .seconds_left = seconds_a_step * static_cast<double>(last_step_ - latest_.step),
            .tokens_a_second = samples_a_second * static_cast<double>(work.tokens),
            .environment_steps_a_second = samples_a_second * work.environment_steps,
            .flops_a_second = samples_a_second * work.flops,
            .share_of_peak = peak_flops > 0 ? samples_a_second * work.flops / peak_flops : 0};
  std::string rates = spell_rate(samples_a_second) + " samples/s";
  if (speed_.tokens_a_second > 0) rates += fmt::format("  {} tokens/s", spell_rate(speed_.tokens_a_second));
  if (work.environment_steps > 0) rates = spell_rate(speed_.environment_steps_a_second) + " environment steps/s";
  if (speed_.share_of_peak > 0) rates += fmt::format("  {} of peak", spell_share(speed_.share_of_peak));
  std::string figures;
  for (std::size_t i = 0; i < std::min(figure_names_.size(), latest_.result.figures.size()); ++i) {
    const double value = latest_.result.figures[i];
    if (std::isfinite(value)) figures += fmt::format("  {} {}", figure_names_[i], spell_figure(value));
  }
  return fmt::format("step {}/{}  loss {:.4f}{}  {}  {}  {} left", latest_.step.number, last_step_.number,
                     latest_.result.loss, figures, rates, count_of(latest_.workers, "worker"),
                     spell_time(speed_.seconds_left));
}

}  // namespace troupe::monitoring
