#include "actors/runtime/real/console.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <tuple>

#include "actors/runtime/real/children.hpp"
#include "troupe/core/detail/terminal.hpp"

namespace troupe::actors {
namespace {

constexpr std::chrono::seconds plain_line_period{5};
constexpr std::size_t max_for_terminal = std::size_t{1} << 20;

bool takes_output(int descriptor, int milliseconds) {
  pollfd target{.fd = descriptor, .events = POLLOUT};
  return poll(&target, 1, milliseconds) == 1;
}

Descriptor reopen_terminal() {
  const char* const kind = std::getenv("TERM");
  std::array<char, 256> name{};
  if ((kind != nullptr && std::string_view(kind) == "dumb") || worker_program().as_thread) return Descriptor();
  if (ttyname_r(STDOUT_FILENO, name.data(), name.size()) != 0) return Descriptor();
  const bool controls_us = tcgetpgrp(STDOUT_FILENO) >= 0;  // Then it may be opened even after `su`.
  return Descriptor(::open(controls_us ? "/dev/tty" : name.data(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

bool errors_go_with_output() {
  struct stat output{};
  struct stat errors{};
  return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 && output.st_dev == errors.st_dev &&
         output.st_ino == errors.st_ino;
}

}  // namespace

StandardConsole::StandardConsole() : terminal_(reopen_terminal()), shares_terminal_(errors_go_with_output()) {}

StandardConsole::~StandardConsole() {
  erase_view();
  for (int tries = 0; !unsent_.empty() && tries < 1000 && takes_output(terminal_.get(), 1000); ++tries) send();
}

void StandardConsole::say(std::string_view line) { print(STDOUT_FILENO, detail::without_controls(line) + "\n"); }

void StandardConsole::warn(std::string_view line) {
  print(STDERR_FILENO, fmt::format("warning: {}\n", detail::without_controls(line)));
}

void StandardConsole::progress(std::string_view line) {
  if (screen()) return;
  {
    const std::scoped_lock lock(mutex_);
    const Time now = std::chrono::steady_clock::now();
    if (now < next_plain_line_) return;
    next_plain_line_ = now + plain_line_period;
  }
  say(line);
}

std::optional<Screen> StandardConsole::screen() {
  if (!terminal_.valid()) return std::nullopt;
  if (const pid_t foreground = tcgetpgrp(terminal_.get()); foreground > 0 && foreground != getpgrp()) {
    return std::nullopt;
  }
  winsize size{};
  if (ioctl(terminal_.get(), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) {
    size = {.ws_row = 24, .ws_col = 80};
  }
  if (size.ws_col < 40 || size.ws_row < 6) return std::nullopt;
  return Screen{size.ws_col - 1, size.ws_row - 2};  // Terminals differ in when the last column wraps.
}

void StandardConsole::show(std::string_view view) {
  const std::scoped_lock lock(mutex_);
  send();
  if (view.empty()) {
    erase_view();
  } else if (unsent_.empty()) {  // It draws over the last view, since erasing that first would flicker.
    int rows = 1;
    unsent_ = "\r\x1b[K\n";
    for (const char letter : view) {
      if (letter == '\n') unsent_ += "\x1b[K";
      if (letter != '\r') unsent_ += letter;
      rows += letter == '\n' ? 1 : 0;
    }
    unsent_ += fmt::format("\x1b[0m\x1b[J\x1b[{}A\r", rows);
    showing_ = true;
  }
  send();
}

void StandardConsole::print(int descriptor, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (terminal_.valid() && (descriptor == STDOUT_FILENO || shares_terminal_)) {
    erase_view();
    if (unsent_.size() < max_for_terminal) unsent_ += text;
    send();
  } else if (takes_output(descriptor, 0)) {
    std::ignore = write(descriptor, text.data(), text.size());
  }
}

void StandardConsole::erase_view() {
  if (std::exchange(showing_, false)) unsent_ += "\x1b[0m\r\x1b[J";
}

void StandardConsole::send() {
  if (unsent_.empty()) return;
  const ssize_t sent = write(terminal_.get(), unsent_.data(), unsent_.size());
  if (sent >= 0) {
    unsent_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {  // It has hung up.
    unsent_.clear();
  }
}

}  // namespace troupe::actors
