#include "backends/cuda/cudnn.hpp"

#include <algorithm>
#include <numeric>

namespace troupe::cuda {
namespace {

constexpr std::int64_t most_scratch = std::int64_t{512} << 20;

std::vector<Descriptor> configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .finalize();
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
                                 &count, nullptr));
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles(count);
  for (auto& handle : handles) handle = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  check(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                                 &count, static_cast<void*>(handles.data())));
  found.erase(found.begin() + count, found.end());
  return found;
}

std::vector<cudnnBackendNumericalNote_t> notes_on(const Descriptor& configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(configuration.get(), CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                 &count, static_cast<void*>(&handle)));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  check(cudnnBackendGetAttribute(handle, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(),
                                 &count, notes.data()));
  return {notes.begin(), notes.begin() + count};
}

bool exact_enough(const Engine& engine, DType dtype, bool deterministic) {
  return std::ranges::none_of(engine.notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype == DType::f32) ||  // That would be TF32.
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
  });
}

void execute(cudnnHandle_t handle, const Descriptor& plan, const Addresses& at) {
  std::vector<void*> addresses(at.inputs.begin(), at.inputs.end());
  addresses.insert(addresses.end(), at.outputs.begin(), at.outputs.end());
  Shape ids(addresses.size());
  std::iota(ids.begin(), ids.end(), 0);
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, at.scratch)
      .finalize();
  check(cudnnBackendExecute(handle, plan.get(), arguments.get()));
}

std::optional<Kernel> build(const Owned<cudnnHandle_t>& handle, const Descriptor& configuration) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) return std::nullopt;
  std::int64_t scratch = 0;
  check(cudnnBackendGetAttribute(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, nullptr,
                                 &scratch));
  if (scratch > most_scratch) return std::nullopt;
  return Kernel{[=](const Addresses& at) { execute(handle.get(), plan, at); }, static_cast<std::size_t>(scratch)};
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle));
  handle_ = {handle, cudnnBackendDestroyDescriptor};
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()));
  return *this;
}

Owned<cudnnHandle_t> cudnn_handle(Context& context) {
  return context.remembered<cudnnContext>("cuDNN", [&] {
    auto handle = own(cudnnCreate, cudnnDestroy);
    check(cudnnSetStream(handle.get(), context.stream()));
    return handle;
  });
}

Descriptor describe_tensor(const View& view, std::int64_t id) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           view.dtype == DType::f32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, view.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, view.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Shape{id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Shape{std::min<std::int64_t>(alignment_of(view), 32)})
      .finalize();
}

std::vector<Engine> engines_for(const Descriptor& operation, DType dtype, Context& context) {
  const Owned<cudnnHandle_t> handle = cudnn_handle(context);
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
      .finalize();
  std::vector<Engine> engines;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : configurations(graph, mode)) {
      Engine engine{notes_on(configuration), [handle, graph, configuration] { return build(handle, configuration); }};
      if (exact_enough(engine, dtype, context.deterministic())) engines.push_back(std::move(engine));
    }
  }
  return engines;
}

}  // namespace troupe::cuda
