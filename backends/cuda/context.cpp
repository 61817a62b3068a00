#include "backends/cuda/context.hpp"

#include <fmt/format.h>

namespace troupe::cuda {

Context::Context(int device, const BackendOptions& options) : device_(device), options_(options) {
  activate();
  check(cudaGetDeviceProperties(&properties_, device));
  stream_ = own(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking);
}

Memory Context::allocate(std::size_t bytes) const {
  activate();
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, std::max<std::size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Error(fmt::format("cuda:{} has no room for {} MiB more; lower train.micro_batch", device_, bytes >> 20));
  }
  check(status);
  return {static_cast<std::byte*>(block), cudaFree};
}

void Context::launch_early(const void* kernel, dim3 grid, dim3 block, void** arguments) const {
  // Outside a recording, the kernel ahead may be another plan's, and write what this plan takes to be unchanging.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (options_.small_kernels) check(cudaStreamIsCapturing(stream(), &capture));
  if (capture != cudaStreamCaptureStatusActive)
    return check(cudaLaunchKernel(kernel, grid, block, arguments, 0, stream()));
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, kernel));
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  // Code for a GPU before Hopper does not wait, even when a later GPU runs it.
  early.val.programmaticStreamSerializationAllowed = compiled.ptxVersion >= 90 ? 1 : 0;
  const cudaLaunchConfig_t launch{
      .gridDim = grid, .blockDim = block, .stream = stream(), .attrs = &early, .numAttrs = 1};
  check(cudaLaunchKernelExC(&launch, kernel, arguments));
}

std::function<void()> Context::record(const std::function<void()>& launches) const {
  activate();
  // Other threads load data and run NCCL meanwhile.
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal));
  cudaGraph_t captured = nullptr;
  try {
    launches();
  } catch (...) {
    if (cudaStreamEndCapture(stream(), &captured) == cudaSuccess) cudaGraphDestroy(captured);
    throw;
  }
  check(cudaStreamEndCapture(stream(), &captured));
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  return [this, ready = own(cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, graph.get(), 0)] {
    activate();
    check(cudaGraphLaunch(ready.get(), stream()));
  };
}

std::string describe_arithmetic(const cudaDeviceProp& properties) {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return fmt::format("{} with {} SMs, cuBLASLt {}, cuDNN {}, NVRTC {}.{}", properties.name,
                     properties.multiProcessorCount, cublasLtGetVersion(), cudnnGetVersion(), major, minor);
}

}  // namespace troupe::cuda
