#include "tests/collective/ranks.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "tests/collective/memory.hpp"

namespace troupe::test {

/// In memory that all processes share, by meeting and rank. It starts out as zeros.
struct Process::Board {
  struct Note {
    std::atomic<bool> is_written;
    std::array<char, 512> text;
  };
  std::array<std::array<Note, 64>, 256> notes;
};

std::unique_ptr<collective::Transport> transport_on(const collective::TransportOptions& options, bool shares_memory) {
  setenv("TROUPE_SHARED_MEMORY", shares_memory ? "on" : "off", 1);
  return collective::make_transport(options);
}

Process::Process(int rank, Board& board, Medium medium) : rank_(rank), board_(board) {
  const char* const host = medium == Medium::two_hosts && rank % 2 == 1 ? "127.0.0.2" : "127.0.0.1";
  transport_ = transport_on({.device = tested_device(), .local_host = host, .shares_gpu = true}, medium != Medium::tcp);
}

std::vector<std::string> Process::meet(int size, const std::string& said) {
  auto& notes = board_.notes.at(meetings_++);
  said.copy(notes[rank_].text.data(), notes[rank_].text.size() - 1);
  notes[rank_].is_written = true;
  std::vector<std::string> heard;
  for (const Board::Note& note : std::span(notes).first(size)) {
    while (!note.is_written) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    heard.emplace_back(note.text.data());
  }
  return heard;
}

collective::Group Process::agree(int size, std::chrono::milliseconds deadline) {
  const std::vector<std::string> addresses = meet(size, transport_->address());
  return {.rank = rank_,
          .size = size,
          .parent = rank_ > 0 ? addresses[collective::parent_of(rank_)] : "",
          .rendezvous = meet(size, rank_ == 0 && size > 1 ? transport_->open_rendezvous() : "")[0],
          .ticket = "ticket " + std::to_string(meetings_),
          .deadline = deadline};
}

namespace {

pid_t spawn(const std::function<bool()>& succeeds) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(tested_device() == Device::cpu() ? 300 : 60);
  try {
    std::exit(succeeds() ? 0 : 1);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    std::exit(1);
  }
}

}  // namespace

void run_processes(int count, const std::function<void(Process&)>& body, Medium medium) {
  int status = 0;
  waitpid(spawn(device_is_present), &status, 0);
  if (status != 0) GTEST_SKIP() << "there is no GPU";

  void* const shared = mmap(nullptr, sizeof(Process::Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);
  std::set<pid_t> children;
  for (int rank = 0; rank < count; ++rank) {
    children.insert(spawn([&] {
      SCOPED_TRACE("rank " + std::to_string(rank));
      Process process(rank, *static_cast<Process::Board*>(shared), medium);
      body(process);
      return !testing::Test::HasFailure();
    }));
  }
  while (!children.empty()) {
    children.erase(wait(&status));
    if (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) continue;
    ADD_FAILURE() << "a rank ended with " << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a failure");
    for (const pid_t child : children) kill(child, SIGKILL);
  }
  munmap(shared, sizeof(Process::Board));
}

std::optional<collective::Failure> outcome(collective::Communicator& communicator) {
  const auto promise = std::make_shared<std::promise<std::optional<collective::Failure>>>();
  auto future = promise->get_future();
  communicator.then([promise](const auto& failure) { promise->set_value(failure); });
  return future.get();
}

std::string trouble(collective::Communicator& communicator) {
  const auto failure = outcome(communicator);
  return failure ? "failed: " + failure->cause : "";
}

void abort_and_wait(collective::Communicator& communicator) {
  const auto promise = std::make_shared<std::promise<void>>();
  const auto future = promise->get_future();
  communicator.abort([promise] { promise->set_value(); });
  future.wait();
}

}  // namespace troupe::test
