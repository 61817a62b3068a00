#pragma once

// One NCCL communicator, used so that no wait outlasts an interruption:
//
// - It is non-blocking, and each call is polled until NCCL has put its kernels on the stream.
// - The stream is only ever polled, and never holds so much that CUDA would block a launch.
// - One thread at a time is inside NCCL for it: the user's until `stop`, then one that aborts it.

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective::nccl {

/// Each throws an Error that names the library and its message.
void check(cudaError_t status);
void check(ncclResult_t status);

/// Starts listening for the ranks of a new group, and returns NCCL's id of it as hexadecimal digits.
std::string new_rendezvous();

/// A queue on a GPU that goes ahead of the replica's, with memory that lasts as long as it does.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  int device() const { return device_; }
  cudaStream_t handle() const { return handle_; }

  /// For work that is queued on this stream from now on. Any thread may call it, and it does not wait for the GPU.
  void* allocate(std::size_t bytes);

 private:
  int device_;
  cudaStream_t handle_ = nullptr;
  std::mutex mutex_;
  std::vector<void*> allocations_;
};

/// Aborts communicators in the background. NCCL stops their kernels at once, but takes half a second to clear up, and
/// the next group can form meanwhile. The destructor waits for them all.
class Reaper {
 public:
  std::shared_future<void> abort(ncclComm_t communicator, std::shared_ptr<Stream> stream);

 private:
  std::mutex mutex_;
  std::vector<std::shared_future<void>> aborts_;
};

/// But for `interrupt` and `stream`, one thread calls it. After anything has thrown, only `stop` may follow.
class Session {
 public:
  Session(int device, Reaper& reaper) : stream_(std::make_shared<Stream>(device)), reaper_(reaper) {}

  Stream& stream() const { return *stream_; }

  /// Makes every wait throw, now and later.
  void interrupt() { interrupted_ = true; }

  void join(const Group& group);

  /// Comes before each piece of work for the stream. It throws if the session has been interrupted.
  void make_room();

  /// Makes NCCL calls as one group, and returns once they are on the stream.
  void launch(const std::function<void(ncclComm_t, cudaStream_t)>& calls);

  /// Waits until all on the stream is done, and has gone well.
  void drain();

  /// Ends the communicator, and returns when nothing that was queued will touch memory again.
  void stop();

 private:
  void check_interrupt() const;

  /// Whether NCCL is done with the last call. Throws for an error that it has met in the background.
  bool has_settled();

  std::shared_ptr<Stream> stream_;
  Reaper& reaper_;
  ncclComm_t communicator_ = nullptr;  ///< Stays null for a group of one, which needs none.
  std::atomic<bool> interrupted_ = false;
  bool launching_ = false;  ///< A launch was left unfinished, so NCCL may yet put a kernel on the stream.
  int queued_ = 0;
};

}  // namespace troupe::collective::nccl
