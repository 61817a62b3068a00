#pragma once

#include <chrono>
#include <functional>
#include <typeindex>
#include <unordered_map>

#include "troupe/core/error.hpp"
#include "troupe/graph/detail/node.hpp"

namespace troupe::detail {

/// How the operands of one use of an op are laid out.
struct Operands {
  std::vector<View> inputs;
  std::vector<View> outputs;
  bool reproducible = false;     ///< For this use, as `BackendOptions::deterministic` is for all.
  std::vector<bool> unchanging;  ///< For each input, if known: whether no kernel of the plan writes to its memory.

  bool is_unchanging(std::size_t input) const { return input < unchanging.size() && unchanging[input]; }
};

/// Where the first element of each operand lies, in the device's memory. Blocks begin on multiples of 256 bytes, so a
/// kernel knows an operand's alignment from its view's offset.
struct Addresses {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  void* scratch = nullptr;

  template <class T>
  const T* input(std::size_t i) const {
    return i < inputs.size() ? static_cast<const T*>(inputs[i]) : nullptr;
  }
  template <class T>
  T* output(std::size_t i) const {
    return i < outputs.size() ? static_cast<T*>(outputs[i]) : nullptr;
  }
};

/// An op made ready for its operands. Running it queues work on its back end and allocates nothing.
struct Kernel {
  std::function<void(const Addresses&)> run;
  std::size_t scratch = 0;     ///< Bytes that it needs while it runs.
  std::string_view algorithm;  ///< The one that it uses, if its op lets users choose.
};

/// A point in a back end's queue.
class Event {
 public:
  virtual ~Event() = default;

  /// Moves the point to the end of what is queued.
  virtual void record() = 0;

  /// For a `Fence`.
  virtual void* handle() const = 0;

  /// Waits for this point, and gives the time that the device took since an earlier one.
  virtual std::chrono::nanoseconds since(const Event& earlier) const = 0;
};

/// A block of the host's memory with a twin on the device, for copies that overlap the device's work.
class Staging {
 public:
  virtual ~Staging() = default;

  /// Waits for the last `send` or `fetch`. This and `send` may be called from a second thread.
  virtual std::span<std::byte> host() = 0;

  /// Starts to copy the first bytes to the twin, once the work queued before the last `release` is done.
  virtual void send(std::size_t bytes) = 0;

  /// The twin, for the work that is queued from here until `release`.
  virtual void* acquire() = 0;
  virtual void release() = 0;

  /// Queues a copy from the device's memory to the host's block.
  virtual void fetch(const void* from) = 0;
};

/// One queue of work on one device, used by one thread at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Never null, also for no bytes. It may outlive the back end.
  virtual Memory allocate(std::size_t bytes) = 0;

  virtual void fill(void* to, std::byte value, std::size_t bytes) = 0;

  /// `from` may be reused as soon as this returns.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;

  /// Waits for the copy.
  virtual void download(std::span<std::byte> to, const void* from) = 0;

  /// Within the device's memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Copies of many bytes, which several threads may make at once. They pass the queue by, and wait for the copy.
  virtual void write(void* to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const void* from) = 0;

  /// Equal for equal floats, on this kind of back end. It waits for the queue.
  virtual std::uint64_t digest(std::span<const float> values) = 0;

  virtual void synchronize() = 0;

  virtual Kernel compile(const Op& op, const Operands& operands) = 0;

  /// A function that queues what `launches` does, as cheaply as the device allows.
  virtual std::function<void()> record(std::function<void()> launches) = 0;

  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<Staging> make_staging(std::size_t bytes) = 0;
};

struct BackendOptions {
  int threads = 1;
  bool deterministic = false;  ///< The same operands give the same bytes, in every process on such a device.
  bool small_kernels = false;  ///< As in generation, where it pays to start each before the last has ended.
};

/// Defined in backends/. Throws an InputError if the device is not present.
std::unique_ptr<Backend> make_backend(Device device, const BackendOptions& options);

/// A back end's kernel makers, by the type of their op. `Context` is what they share, such as a stream.
template <class Context>
class KernelTable {
 public:
  template <class... Ops>
  explicit KernelTable(Kernel (*... makers)(const Ops&, const Operands&, Context&)) {
    (makers_.emplace(typeid(Ops),
                     [makers](const Op& op, const Operands& operands, Context& context) {
                       return makers(static_cast<const Ops&>(op), operands, context);
                     }),
     ...);
  }

  Kernel compile(const Op& op, const Operands& operands, Context& context) const {
    const auto found = makers_.find(typeid(op));
    if (found == makers_.end()) throw Error("this back end has no kernel for " + op.name());
    return found->second(op, operands, context);
  }

 private:
  std::unordered_map<std::type_index, std::function<Kernel(const Op&, const Operands&, Context&)>> makers_;
};

}  // namespace troupe::detail
