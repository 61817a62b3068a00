#pragma once

// Runs a test's body in one process a rank. A failed expectation in any of them fails the test.

#include <chrono>
#include <functional>

#include "collective/communicator.hpp"

namespace troupe::test {

/// How the ranks of a CPU reach each other.
enum class Medium : std::uint8_t {
  memory,
  tcp,
  two_hosts  ///< Even and odd ranks, each with memory among them.
};

/// Made with TROUPE_SHARED_MEMORY set accordingly.
std::unique_ptr<collective::Transport> transport_on(const collective::TransportOptions& options, bool shares_memory);

class Process {
 public:
  struct Board;
  Process(int rank, Board& board, Medium medium);

  int rank() const { return rank_; }
  collective::Transport& transport() { return *transport_; }

  /// Waits until the first `size` processes have called it as often as this one, and returns what each has said.
  std::vector<std::string> meet(int size, const std::string& said = "");

  /// Agrees on a group of the first `size` processes, which all call it.
  collective::Group agree(int size, std::chrono::milliseconds deadline = std::chrono::minutes(2));

  /// A communicator of that group, which may not have formed yet.
  std::unique_ptr<collective::Communicator> join(int size) { return transport_->connect(agree(size)); }

 private:
  int rank_;
  Board& board_;
  int meetings_ = 0;
  std::unique_ptr<collective::Transport> transport_;
};

/// A process may also end by sending itself SIGKILL. The test skips if the device under test is not present.
void run_processes(int count, const std::function<void(Process&)>& body, Medium medium = Medium::memory);

/// Waits for all that is queued.
std::optional<collective::Failure> outcome(collective::Communicator& communicator);

/// As `outcome`, but gives the cause of a failure or else nothing, which reads well in an expectation.
std::string trouble(collective::Communicator& communicator);

void abort_and_wait(collective::Communicator& communicator);

}  // namespace troupe::test
