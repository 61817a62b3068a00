#include "cli/predict/progress_bar.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace troupe::cli {
namespace {

/// A line that wrapped could not be drawn over.
std::size_t usable_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::int64_t samples, std::optional<double> share) {
  constexpr std::size_t cells = 24;
  const Clock::time_point now = Clock::now();
  if (!is_terminal_ || (width_ > 0 && now - drawn_ < std::chrono::milliseconds(100))) return;
  drawn_ = now;
  const double seconds = std::chrono::duration<double>(now - start_).count();
  std::string line = fmt::format("{} answered, {:.0f}/s", samples, static_cast<double>(samples) / seconds);
  if (share > 0) {
    const auto left = static_cast<std::int64_t>(seconds * (1 - *share) / *share);
    line = fmt::format("[{:<{}}] {:3}%  {}, {}:{:02} left", std::string(static_cast<std::size_t>(*share * cells), '#'),
                       cells, static_cast<int>(100 * *share), line, left / 60, left % 60);
  }
  line.resize(std::min(std::max(line.size(), width_), usable_columns()), ' ');
  width_ = line.size();
  std::fputs(('\r' + line).c_str(), stderr);
}

void ProgressBar::hide() {
  if (width_ > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(std::exchange(width_, 0)), "");
}

}  // namespace troupe::cli
