#pragma once

#include <deque>

#include "monitoring/board.hpp"

namespace troupe::monitoring {

/// The line that tells people how far the job is, with the speed of its last few seconds.
class Progress {
 public:
  explicit Progress(Step last_step, std::vector<std::string> figure_names = {})
      : last_step_(last_step), figure_names_(std::move(figure_names)) {}

  void stepped(const StepRecord& record, std::int64_t samples);

  /// As in "step 212/938  loss 0.4312  5120 samples/s  2 workers  18 s left", with the figures, the tokens a second and
  /// the share of `peak_flops` where those are known. Nothing if no step is new.
  std::optional<std::string> line(const SampleWork& work, double peak_flops);

  /// As of the last line.
  const Speed& speed() const { return speed_; }

 private:
  struct Totals {
    std::int64_t steps = 0;
    std::int64_t samples = 0;
    double seconds = 0;
  };

  Step last_step_;
  std::vector<std::string> figure_names_;
  StepRecord latest_;
  Speed speed_;
  Totals totals_;
  std::deque<Totals> shown_{Totals()};  ///< At the last few lines.
};

}  // namespace troupe::monitoring
