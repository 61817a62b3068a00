#include "actors/runtime/real/children.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

constexpr int shared_socket = 3;
constexpr std::size_t max_message = 32768;

std::string signal_name(int number) {
  static const std::map<int, std::string> names{
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGILL, "SIGILL"},   {SIGHUP, "SIGHUP"},   {SIGQUIT, "SIGQUIT"}, {SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}};
  const auto found = names.find(number);
  return found != names.end() ? found->second : fmt::format("signal {}", number);
}

void check(bool succeeded) {
  if (!succeeded) throw Error(fmt::format("cannot start a worker: {}", std::generic_category().message(errno)));
}

/// Asio opens sockets without close-on-exec, and a child that kept one would hide its owner's death.
void close_from(int first, long limit) {
  constexpr long close_range = 436;  // The same on every architecture; C libraries before 2021 lack the name.
  if (syscall(close_range, first, ~0U, 0) == 0) return;
  for (int descriptor = first; descriptor < limit; ++descriptor) close(descriptor);
}

/// Runs between fork and exec, so it calls nothing that allocates or locks.
[[noreturn]] void become_worker(const char* file, char* const* words, int socket, pid_t parent, long descriptor_limit) {
  // Terminals and batch systems signal the whole process group; the workers stay until their state has been saved.
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) std::signal(signal, SIG_IGN);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent && dup2(socket, shared_socket) >= 0 && fcntl(shared_socket, F_SETFD, 0) == 0) {
    close_from(shared_socket + 1, descriptor_limit);
    execv(file, words);
  }
  _exit(127);
}

Bytes receive(int socket) {
  Bytes message(max_message);
  message.resize(std::max<ssize_t>(recv(socket, message.data(), message.size(), MSG_DONTWAIT), 0));
  return message;
}

class WorkerThread final : public Child {
 public:
  WorkerThread(const Bytes& worker_config, const Address<ChildExited>& parent)
      : thread_([=](const std::stop_token& stop) {
          const Outcome outcome = worker_program().as_thread(worker_config, stop);
          parent.send(ChildExited{.pid = getpid(), .status = outcome.exit_status(), .last_words = outcome.message});
        }) {}

  int pid() const override { return getpid(); }
  void kill() override { thread_.request_stop(); }

 private:
  std::jthread thread_;
};

}  // namespace

WorkerProgram& worker_program() {
  static WorkerProgram program;
  return program;
}

class Children::Handle final : public Child {
 public:
  Handle(Children& children, int pid) : children_(children), pid_(pid) {}

  ~Handle() override {
    Handle::kill();
    if (children_.running_.erase(pid_) > 0) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  int pid() const override { return pid_; }

  void kill() override {
    if (children_.running_.contains(pid_)) ::kill(pid_, SIGKILL);
  }

 private:
  Children& children_;
  int pid_;
};

std::unique_ptr<Child> Children::spawn(const Bytes& worker_config, Address<ChildExited> parent) {
  detail::ensure(worker_config.size() <= max_message, "a worker's configuration is short");
  if (worker_program().as_thread) return std::make_unique<WorkerThread>(worker_config, parent);
  std::vector<std::string> command = worker_program().command;
  const std::string file = command.empty() ? "/proc/self/exe" : command.front();
  if (command.empty()) command = {program_invocation_name, "worker"};
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });

  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  check(send(ours.get(), worker_config.data(), worker_config.size(), MSG_DONTWAIT) >= 0);

  const pid_t self = getpid();
  const long descriptor_limit = sysconf(_SC_OPEN_MAX);
  const pid_t pid = fork();
  if (pid == 0) become_worker(file.c_str(), words.data(), theirs.get(), self, descriptor_limit);
  check(pid > 0);
  running_.emplace(pid, Running{std::move(ours), std::move(parent)});
  return std::make_unique<Handle>(*this, pid);
}

void Children::reap() {
  std::erase_if(running_, [](const auto& child) {
    const auto& [pid, running] = child;
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != pid) return false;
    running.parent.send(ChildExited{.pid = pid,
                                    .signal = WIFSIGNALED(status) ? signal_name(WTERMSIG(status)) : "",
                                    .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                                    .last_words = std::string(text_of(receive(running.socket.get())))});
    return true;
  });
}

Bytes read_worker_config() {
  Bytes worker_config = receive(shared_socket);
  if (worker_config.empty()) throw InputError("only `train` and `agent` start workers");
  fcntl(shared_socket, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_NAME, program_invocation_short_name);  // Or else `top` would call it "exe".
  return worker_config;
}

void exit_worker(const Outcome& outcome) {
  std::fflush(nullptr);
  send(shared_socket, outcome.message.data(), std::min(outcome.message.size(), max_message), MSG_DONTWAIT);
  _exit(outcome.exit_status());
}

}  // namespace troupe::actors
