#include "cluster/launch/signals.hpp"

#include <unistd.h>

namespace troupe::cluster {

using namespace actors;
using namespace std::chrono_literals;

QuitOnSignal::QuitOnSignal() {
  struct sigaction quit{};
  quit.sa_handler = [](int /*signal*/) {
    constexpr std::string_view line = "stopped while loading the job\n";
    [[maybe_unused]] const auto written = write(STDOUT_FILENO, line.data(), line.size());
    _exit(Outcome{Outcome::Code::stopped}.exit_status());
  };
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &quit, &before_[i]);
}

QuitOnSignal::~QuitOnSignal() {
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &before_[i], nullptr);
}

void end_on_signal(RealEnvironment& environment, std::function<void(std::string_view signal)> end) {
  environment.on_interrupt([&environment, end = std::move(end), first = std::make_shared<Time>()](int signal) {
    if (*first == Time()) {
      *first = environment.now();
      end(signal == SIGINT ? "Ctrl-C" : (signal == SIGTERM ? "SIGTERM" : "SIGUSR1"));
    } else if (signal == SIGINT && environment.now() > *first + 1s) {
      std::signal(SIGINT, SIG_DFL);
      std::raise(SIGINT);
    }
  });
}

}  // namespace troupe::cluster
