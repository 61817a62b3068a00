#pragma once

#include <map>

#include "backends/cuda/check.hpp"
#include "troupe/graph/detail/backend.hpp"

namespace troupe::cuda {

using namespace detail;

/// Owns a handle of one of NVIDIA's libraries, all of which are pointers.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// The handle that `create(&handle, arguments...)` makes, to be given to `destroy` in the end.
template <class Handle, class Status, class... Parameters, class Destroy, class... Arguments>
Owned<Handle> own(Status (*create)(Handle*, Parameters...), Destroy destroy, Arguments... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

/// A GPU with a stream on it: what a back end's kernels share.
class Context {
 public:
  Context(int device, const BackendOptions& options);

  /// Makes the GPU the calling thread's, which every call into CUDA needs.
  void activate() const { check(cudaSetDevice(device_)); }

  cudaStream_t stream() const { return stream_.get(); }
  const cudaDeviceProp& properties() const { return properties_; }
  bool deterministic() const { return options_.deterministic; }
  bool starts_early() const { return options_.small_kernels; }

  Memory allocate(std::size_t bytes) const;

  /// Queues a kernel that may start before those ahead of it in a recording have ended, with `small_kernels` on a GPU
  /// that can. Its first thread must call `await_earlier_kernels`, and so must any before it touches memory other than
  /// that of unchanging inputs. This is CUDA's programmatic dependent launch.
  void launch_early(const void* kernel, dim3 grid, dim3 block, void** arguments) const;

  /// A function that queues, as one CUDA graph, what `launches` queues.
  std::function<void()> record(const std::function<void()>& launches) const;

  /// What `make` returned the first time that this key was asked for, such as a library's handle or plan.
  template <class T>
  std::shared_ptr<T> remembered(const std::string& key, const std::function<std::shared_ptr<T>()>& make) {
    if (!remembered_.contains(key)) remembered_[key] = make();
    return std::static_pointer_cast<T>(remembered_[key]);
  }

 private:
  int device_;
  BackendOptions options_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t> stream_;
  std::map<std::string, std::shared_ptr<void>> remembered_;
};

/// The GPU's model and the versions of NVIDIA's libraries.
std::string describe_arithmetic(const cudaDeviceProp& properties);

/// As in 80, for compute capability 8.0.
int oldest_compiled_architecture();

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace troupe::cuda
