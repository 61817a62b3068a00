#include "collective/nccl/session.hpp"

#include <fmt/format.h>

#include <thread>
#include <utility>

#include "troupe/core/error.hpp"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0), "Troupe needs NCCL 2.27 or later");

namespace troupe::collective::nccl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Asks `is_over` until it says so: without a break at first, since most waits are short, and ever more rarely.
void poll(const std::function<bool(Clock::duration waited)>& is_over) {
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; !is_over(waited); waited = Clock::now() - start) {
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(waited < 500ms ? 20us : 1000us);
    }
  }
}

/// Readies a thread of ours for CUDA, which by default forbids it some calls while another captures a graph.
cudaError_t enter(int device) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  const cudaError_t status = cudaSetDevice(device);
  return status == cudaSuccess ? cudaThreadExchangeStreamCaptureMode(&mode) : status;
}

ncclUniqueId id_of(const std::string& rendezvous) {
  ncclUniqueId id{};
  detail::ensure(rendezvous.size() == 2 * sizeof id.internal, "a rendezvous is NCCL's id of a group");
  for (std::size_t i = 0; i < sizeof id.internal; ++i) {
    id.internal[i] = static_cast<char>(std::stoi(rendezvous.substr(2 * i, 2), nullptr, 16));
  }
  return id;
}

}  // namespace

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(fmt::format("CUDA failed: {}", cudaGetErrorString(status)));
}

void check(ncclResult_t status) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(fmt::format("NCCL failed: {}{}{}", ncclGetErrorString(status), detail.empty() ? "" : ": ",
                          detail.substr(0, detail.find('\n'))));
}

std::string new_rendezvous() {
  ncclUniqueId id{};
  check(ncclGetUniqueId(&id));
  std::string digits;
  for (const char byte : id.internal) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return digits;
}

Stream::Stream(int device) : device_(device) {
  int lowest = 0;
  int highest = 0;
  check(cudaSetDevice(device));
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  check(cudaStreamCreateWithPriority(&handle_, cudaStreamNonBlocking, highest));
}

Stream::~Stream() {
  cudaSetDevice(device_);
  for (void* const allocation : allocations_) cudaFreeAsync(allocation, handle_);
  cudaStreamDestroy(handle_);
}

void* Stream::allocate(std::size_t bytes) {
  void* allocation = nullptr;
  check(cudaSetDevice(device_));
  check(cudaMallocAsync(&allocation, bytes, handle_));
  const std::scoped_lock lock(mutex_);
  return allocations_.emplace_back(allocation);
}

std::shared_future<void> Reaper::abort(ncclComm_t communicator, std::shared_ptr<Stream> stream) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(aborts_, [](const auto& abort) { return abort.wait_for(0s) == std::future_status::ready; });
  return aborts_.emplace_back(std::async(std::launch::async, [communicator, stream = std::move(stream)]() mutable {
    enter(stream->device());
    ncclCommAbort(communicator);
    stream.reset();
  }));
}

void Session::join(const Group& group) {
  check(enter(stream_->device()));
  if (group.size == 1) return;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  check(ncclCommInitRankConfig(&communicator_, group.size, id_of(group.rendezvous), group.rank, &config));
  poll([&](Clock::duration waited) {
    check_interrupt();
    if (has_settled()) return true;
    if (waited > group.deadline)
      throw Error(fmt::format("the group did not form within {} ms", group.deadline.count()));
    return false;
  });
}

void Session::make_room() {
  check_interrupt();
  // CUDA blocks a launch once a stream holds about a thousand, and one of NCCL's calls makes several.
  if (++queued_ > 128) drain();
}

void Session::launch(const std::function<void(ncclComm_t, cudaStream_t)>& calls) {
  if (communicator_ == nullptr) return;
  check(ncclGroupStart());
  try {
    calls(communicator_, stream_->handle());
  } catch (...) {
    launching_ = ncclGroupEnd() == ncclInProgress;
    throw;
  }
  check(ncclGroupEnd());
  poll([&](Clock::duration waited) {
    if (has_settled()) return true;
    // A launch that is let finish makes `stop` quick. Only one that has to connect first takes longer than this.
    if (waited > 10ms && interrupted_) {
      launching_ = true;
      check_interrupt();
    }
    return false;
  });
}

void Session::drain() {
  poll([&](Clock::duration) {
    check_interrupt();
    const cudaError_t status = cudaStreamQuery(stream_->handle());
    has_settled();  // After the query, since kernels also end when NCCL gives up on them.
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
  });
  queued_ = 0;
}

void Session::stop() {
  enter(stream_->device());  // An interruption may have come before `join`.
  if (communicator_ != nullptr) {
    const std::shared_future<void> aborted = reaper_.abort(std::exchange(communicator_, nullptr), stream_);
    // An abort lasts until the machine's other ranks abort too. After an interruption they will; after an error of
    // NCCL's, which has ended the launch, they do only once it has been reported.
    if (launching_) aborted.wait();
  }
  poll([&](Clock::duration) { return cudaStreamQuery(stream_->handle()) != cudaErrorNotReady; });
}

void Session::check_interrupt() const {
  if (interrupted_) throw Error("the group was broken up");
}

bool Session::has_settled() {
  ncclResult_t state = ncclSuccess;
  if (communicator_ != nullptr) check(ncclCommGetAsyncError(communicator_, &state));
  check(state);
  return state == ncclSuccess;
}

}  // namespace troupe::collective::nccl
