#include "backends/cpu/onednn.hpp"

#include <fmt/format.h>

namespace troupe::cpu {

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

bool uses(dnnl_cpu_isa_t instructions) {
  const auto wanted = static_cast<unsigned>(instructions);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

bool stops_at_avx2() { return uses(dnnl_cpu_isa_avx2) && !uses(dnnl_cpu_isa_avx512_core); }

dnnl::memory::desc describe_view(const View& view) {
  using Type = dnnl::memory::data_type;
  return {view.shape, view.dtype == DType::f32 ? Type::f32 : Type::bf16, view.strides};
}

dnnl::primitive_attr planned_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void expect_supported(const dnnl::primitive_desc_base& descriptor, const Op& op, DType dtype) {
  if (descriptor) return;
  throw InputError(fmt::format("oneDNN cannot run {} in {} on this CPU", op.name(), name_of(dtype)));
}

Primitives::Primitives(const Context& context) : context_(context) { context.claim_threads(); }

Primitives::Place Primitives::temporary(const dnnl::memory::desc& layout) {
  const std::size_t offset = scratch_;
  scratch_ += (layout.get_size() + 255) / 256 * 256;
  return {Place::In::scratch, offset, layout};
}

Primitives::Place Primitives::in_layout(const Place& input, const dnnl::memory::desc& layout) {
  if (input.layout == layout) return input;
  Place copy = temporary(layout);
  reorder(input, copy);
  return copy;
}

void Primitives::reorder(const Place& from, const Place& to) {
  append(dnnl::reorder::primitive_desc(engine(), from.layout, engine(), to.layout, planned_scratch()),
         {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

void Primitives::append(const dnnl::primitive_desc_base& descriptor, std::vector<std::pair<int, Place>> arguments) {
  if (descriptor.scratchpad_desc().get_size() > 0)
    arguments.emplace_back(DNNL_ARG_SCRATCHPAD, temporary(descriptor.scratchpad_desc()));
  Step& step = steps_.emplace_back(dnnl::primitive(descriptor.get()));
  for (const auto& [role, place] : arguments) {
    step.places.push_back(place);
    step.memories.emplace_back(place.layout, engine(), nullptr);
    step.arguments.push_back({role, step.memories.back().get()});
  }
}

Kernel Primitives::finish() && {
  const auto run = [&context = context_, steps = std::move(steps_),
                    stream = dnnl::stream(engine())](const Addresses& at) {
    context.claim_threads();
    for (const Step& step : steps) {
      for (std::size_t i = 0; i < step.places.size(); ++i) {
        const auto& [in, index, layout] = step.places[i];
        step.memories[i].set_data_handle(in == Place::In::scratch
                                             ? static_cast<std::byte*>(at.scratch) + index
                                             : (in == Place::In::inputs ? at.inputs : at.outputs)[index]);
      }
      dnnl::error::wrap_c_api(dnnl_primitive_execute(step.primitive.get(), stream.get(),
                                                     static_cast<int>(step.arguments.size()), step.arguments.data()),
                              "oneDNN could not run a primitive");
    }
  };
  return {run, scratch_};
}

}  // namespace troupe::cpu
