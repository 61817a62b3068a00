#pragma once

// A worker is this same executable, run as `PROGRAM worker`, unless `worker_program` says otherwise. It shares one
// socket with its parent, over which its configuration comes (so no token shows in its arguments or environment) and
// its last words go back.

#include <map>
#include <stop_token>

#include "actors/runtime/environment.hpp"
#include "run/descriptor.hpp"

namespace troupe::actors {

/// For an executable that is only an interpreter. Set it before any job starts.
struct WorkerProgram {
  std::string name;                  ///< Tells programs apart, in place of the executable's digest.
  std::vector<std::string> command;  ///< What starts a worker.

  /// If set, a thread of this process runs it as the one worker, which leaves the terminal to a debugger.
  std::function<Outcome(const Bytes& worker_config, const std::stop_token& stop)> as_thread;
};

WorkerProgram& worker_program();

/// The parent's side. It must outlive the handles that it gives out.
class Children {
 public:
  /// The child is killed when the calling thread ends.
  std::unique_ptr<Child> spawn(const Bytes& worker_config, Address<ChildExited> parent);

  /// Reports each child that has ended. Call it after every SIGCHLD.
  void reap();

 private:
  class Handle;
  struct Running {
    Descriptor socket;
    Address<ChildExited> parent;
  };

  std::map<int, Running> running_;  ///< By pid, which stays ours for as long as we have not waited for it.
};

/// The worker's side. Throws an InputError if no agent started this process.
Bytes read_worker_config();

/// Ends the worker at once, since some of its threads may be stuck in a device's library.
[[noreturn]] void exit_worker(const Outcome& outcome);

}  // namespace troupe::actors
