#pragma once

// A worker is this same executable, run as `PROGRAM worker`. It shares one socket with its parent, over which its
// configuration comes (so no token shows in its arguments or environment) and its last words go back.

#include <map>

#include "actors/runtime/environment.hpp"
#include "run/descriptor.hpp"

namespace troupe::actors {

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
