#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

const dnnl::engine& engine();

/// Whether oneDNN may use these instructions here.
bool uses(dnnl_cpu_isa_t instructions);

/// Whether AVX2 has the widest vectors that it may use. Some choices of kernel have been measured only for these.
bool stops_at_avx2();

dnnl::memory::desc describe_view(const View& view);

/// The attributes that `Primitives` needs of each primitive: that it takes its scratch memory from the plan.
dnnl::primitive_attr planned_scratch();

/// Makes a kernel from oneDNN primitives that run one after another. Their memory objects are made once, and only
/// pointed at the operands for each run.
class Primitives {
 public:
  /// Where an argument lies.
  struct Place {
    enum class In : std::uint8_t { inputs, outputs, scratch };
    In in;
    std::size_t index;  ///< Of the operand, or the byte in the scratch memory.
    dnnl::memory::desc layout;
  };

  explicit Primitives(const Context& context);

  /// Room in the scratch memory.
  Place temporary(const dnnl::memory::desc& layout);

  /// An input in the layout that a primitive prefers, after a reorder if it needs one.
  Place in_layout(const Place& input, const dnnl::memory::desc& layout);

  void reorder(const Place& from, const Place& to);
  void append(const dnnl::primitive_desc_base& descriptor, std::vector<std::pair<int, Place>> arguments);

  Kernel finish() &&;

 private:
  struct Step {
    dnnl::primitive primitive;
    std::vector<Place> places;
    std::vector<dnnl::memory> memories;
    std::vector<dnnl_exec_arg_t> arguments;
  };

  const Context& context_;
  std::vector<Step> steps_;
  std::size_t scratch_ = 0;
};

/// Throws an InputError if oneDNN has nothing for this op on this CPU.
void expect_supported(const dnnl::primitive_desc_base& descriptor, const Op& op, DType dtype);

}  // namespace troupe::cpu
