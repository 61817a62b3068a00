#include "troupe/graph/detail/eager.hpp"

#include <algorithm>
#include <mutex>

#include "troupe/graph/detail/plan.hpp"

namespace troupe::detail {
namespace {

/// The back end that this process's tensors on a device share, for the holder alone.
class SharedBackend {
 public:
  explicit SharedBackend(Device device) {
    // Never destroyed: a GPU's driver may be gone by the time that statics are.
    static auto* const backends = std::make_unique<std::map<std::string, std::unique_ptr<Backend>>>().release();
    auto& backend = (*backends)[to_string(device)];
    if (!backend) backend = make_backend(device, {.threads = allowed_cores(), .deterministic = true});
    backend_ = backend.get();
  }

  Backend& operator*() const { return *backend_; }
  Backend* operator->() const { return backend_; }

 private:
  static inline std::mutex mutex;
  std::scoped_lock<std::mutex> lock_{mutex};
  Backend* backend_;
};

void refuse_placeholders(std::span<const Tensor> tensors) {
  if (std::ranges::any_of(ancestors(tensors, true),
                          [](const auto& node) { return as<Placeholder>(node->op) != nullptr; })) {
    throw InputError(
        "a tensor's value is read inside a training step, which is traced once and then replayed, so it has none yet; "
        "compute with ops such as `where` instead of branching on a value");
  }
}

}  // namespace

Tensor leaf(Memory memory, const TensorType& type, Device device) {
  Tensor tensor = apply(nullptr, {}, {type}, device).front();
  node_of(tensor).values.front() = std::move(memory);
  return tensor;
}

Tensor upload(const HostTensor& values, Device device) {
  const SharedBackend backend(device);
  Memory memory = backend->allocate(values.bytes().size());
  backend->upload(memory.get(), values.bytes());
  backend->synchronize();
  return leaf(std::move(memory), values.type(), device);
}

void evaluate(std::span<const Tensor> tensors) {
  if (tensors.empty()) return;
  const Device device = tensors.front().device();
  const SharedBackend backend(device);
  refuse_placeholders(tensors);

  std::vector<Assignment> assignments;
  std::vector<Memory> results;
  std::vector<void*> bindings(1);
  for (const Tensor& tensor : tensors) {
    if (value_of(tensor)) continue;
    ensure(tensor.device() == device, "tensors that are computed together lie on one device");
    const auto slot = static_cast<int>(bindings.size());
    assignments.push_back({apply(Placeholder(slot, 0), {}, tensor.type(), device), tensor});
    results.push_back(backend->allocate(tensor.type().bytes()));
    bindings.push_back(results.back().get());
  }
  if (assignments.empty()) return;

  Plan plan(*backend, optimize(assignments));
  const Memory arena = backend->allocate(plan.arena_bytes());
  bindings.front() = arena.get();
  plan.run(bindings, plan.whole());
  backend->synchronize();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor& tensor = assignments[i].value;
    node_of(tensor).values[output_of(tensor)] = std::move(results[i]);
  }
}

HostTensor download(const Tensor& tensor) {
  evaluate({&tensor, 1});
  HostTensor values(tensor.type());
  SharedBackend(tensor.device())->download(values.bytes(), value_of(tensor).get());
  return values;
}

}  // namespace troupe::detail
