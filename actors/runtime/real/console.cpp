#include "actors/runtime/real/console.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <tuple>

namespace troupe::actors {
namespace {

constexpr std::chrono::seconds plain_line_period{5};

void offer(int descriptor, std::string_view text) {
  pollfd target{.fd = descriptor, .events = POLLOUT};
  if (poll(&target, 1, 0) == 1) std::ignore = write(descriptor, text.data(), text.size());
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 120;
}

}  // namespace

StandardConsole::StandardConsole() : terminal_(isatty(STDOUT_FILENO) == 1) {}

StandardConsole::~StandardConsole() { erase_progress(); }

void StandardConsole::say(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  erase_progress();
  offer(STDOUT_FILENO, fmt::format("{}\n", line));
}

void StandardConsole::warn(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  erase_progress();
  offer(STDERR_FILENO, fmt::format("warning: {}\n", line));
}

void StandardConsole::progress(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  if (terminal_) {
    offer(STDOUT_FILENO, fmt::format("\r{}\x1b[K", line.substr(0, terminal_width() - 1)));
    showing_progress_ = true;
  } else if (const Time now = std::chrono::steady_clock::now(); now >= next_plain_line_) {
    offer(STDOUT_FILENO, fmt::format("{}\n", line));
    next_plain_line_ = now + plain_line_period;
  }
}

void StandardConsole::erase_progress() {
  if (std::exchange(showing_progress_, false)) offer(STDOUT_FILENO, "\r\x1b[K");
}

}  // namespace troupe::actors
