#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace troupe::cli {

/// A line on standard error that is drawn again and again, if that is a terminal. It is gone afterwards.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { hide(); }

  /// `share` is how much of the work is done, if that is known.
  void show(std::int64_t samples, std::optional<double> share);

  /// Before anything else is written to the terminal.
  void hide();

 private:
  using Clock = std::chrono::steady_clock;

  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
  std::size_t width_ = 0;  ///< Of what stands there now.
};

}  // namespace troupe::cli
