#include "backends/cuda/backend.hpp"

#include "backends/cuda/bulk_copies.hpp"
#include "backends/cuda/digest.hpp"
#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {
namespace {

Owned<cudaEvent_t> make_cuda_event(unsigned flags) { return own(cudaEventCreateWithFlags, cudaEventDestroy, flags); }

class StreamEvent final : public Event {
 public:
  explicit StreamEvent(const Context& context) : context_(context) {}

  void record() override {
    context_.activate();
    cudaStreamCaptureStatus capture{};
    check(cudaStreamIsCapturing(context_.stream(), &capture));
    const unsigned flags = capture == cudaStreamCaptureStatusActive ? cudaEventRecordExternal : cudaEventRecordDefault;
    check(cudaEventRecordWithFlags(event_.get(), context_.stream(), flags));
  }

  void* handle() const override { return event_.get(); }

  std::chrono::nanoseconds since(const Event& earlier) const override {
    check(cudaEventSynchronize(event_.get()));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(earlier.handle()), event_.get()));
    return std::chrono::nanoseconds(static_cast<std::int64_t>(milliseconds * 1e6));
  }

 private:
  const Context& context_;
  Owned<cudaEvent_t> event_ = make_cuda_event(cudaEventDefault);
};

/// Pinned memory, sent on a second stream.
class PinnedStaging final : public Staging {
 public:
  PinnedStaging(const Context& context, cudaStream_t side, std::size_t bytes)
      : context_(context), side_(side), bytes_(bytes), twin_(context.allocate(bytes)) {
    void* block = nullptr;
    check(cudaHostAlloc(&block, bytes, cudaHostAllocDefault));
    host_ = {static_cast<std::byte*>(block), cudaFreeHost};
  }

  std::span<std::byte> host() override {
    context_.activate();
    check(cudaEventSynchronize(copied_.get()));
    return {host_.get(), bytes_};
  }

  void send(std::size_t bytes) override {
    context_.activate();
    check(cudaStreamWaitEvent(side_, released_.get()));
    check(cudaMemcpyAsync(twin_.get(), host_.get(), bytes, cudaMemcpyHostToDevice, side_));
    check(cudaEventRecord(copied_.get(), side_));
  }

  void* acquire() override {
    context_.activate();
    check(cudaStreamWaitEvent(context_.stream(), copied_.get()));
    return twin_.get();
  }

  void release() override { check(cudaEventRecord(released_.get(), context_.stream())); }

  void fetch(const void* from) override {
    context_.activate();
    check(cudaMemcpyAsync(host_.get(), from, bytes_, cudaMemcpyDeviceToHost, context_.stream()));
    check(cudaEventRecord(copied_.get(), context_.stream()));
  }

 private:
  const Context& context_;
  cudaStream_t side_;
  std::size_t bytes_;
  Memory twin_;
  Memory host_;
  Owned<cudaEvent_t> copied_ = make_cuda_event(cudaEventDisableTiming);
  Owned<cudaEvent_t> released_ = make_cuda_event(cudaEventDisableTiming);
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const BackendOptions& options) : context_(device, options) {}

  Memory allocate(std::size_t bytes) override { return context_.allocate(bytes); }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    check(cudaMemsetAsync(to, static_cast<int>(value), bytes, stream()));
  }

  // CUDA has read pageable memory by the time that it returns.
  void upload(void* to, std::span<const std::byte> from) override {
    check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream()));
  }

  void download(std::span<std::byte> to, const void* from) override {
    check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream()));
    synchronize();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()));
  }

  void write(void* to, std::span<const std::byte> from) override { bulk_.write(to, from); }
  void read(std::span<std::byte> to, const void* from) override { bulk_.read(to, from); }

  std::uint64_t digest(std::span<const float> values) override {
    std::uint64_t sum = 0;
    fill(digest_.get(), std::byte{0}, sizeof sum);
    add_digest(context_, values, digest_.get());
    download(std::as_writable_bytes(std::span(&sum, 1)), digest_.get());
    return sum;
  }

  void synchronize() override { check(cudaStreamSynchronize(stream())); }

  Kernel compile(const Op& op, const Operands& operands) override {
    context_.activate();
    Kernel kernel = kernel_for(op, operands, context_);
    kernel.run = [this, run = std::move(kernel.run)](const Addresses& at) {
      context_.activate();
      run(at);
    };
    return kernel;
  }

  std::function<void()> record(std::function<void()> launches) override { return context_.record(launches); }

  std::unique_ptr<Event> make_event() override {
    context_.activate();
    return std::make_unique<StreamEvent>(context_);
  }

  std::unique_ptr<Staging> make_staging(std::size_t bytes) override {
    return std::make_unique<PinnedStaging>(context_, side_.get(), bytes);
  }

 private:
  cudaStream_t stream() const {
    context_.activate();
    return context_.stream();
  }

  Context context_;
  Owned<cudaStream_t> side_ = own(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking);
  BulkCopies bulk_{context_};
  Memory digest_ = context_.allocate(sizeof(std::uint64_t));
};

}  // namespace

Kernel kernel_for(const Op& op, const Operands& operands, Context& context) {
  static const KernelTable<Context> table{
#define TROUPE_KERNEL(name, Op) name,
#include "backends/kernels.def"
  };
  return table.compile(op, operands, context);
}

Kernel custom(const Custom& op, const Operands& operands, Context& context) {
  return op.bind(Device::Kind::cuda, operands, context.stream());
}

std::unique_ptr<Backend> make_backend(int device, const BackendOptions& options) {
  return std::make_unique<CudaBackend>(device, options);
}

}  // namespace troupe::cuda
