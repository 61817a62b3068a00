// The one file that includes cudnn-frontend, which is slow to compile.

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>
#include <fmt/format.h>

#include "backends/cuda/attention.hpp"
#include "backends/cuda/cudnn.hpp"

namespace troupe::cuda {
namespace {

namespace fe = cudnn_frontend;
using Attributes = std::shared_ptr<fe::graph::Tensor_attributes>;

/// The numbers of our tensors, well clear of those that the library gives its own. Operands count on from the last,
/// inputs first.
enum Id : std::int64_t { seed = 10000, offset, query_counts, key_counts, mask, first_operand };

void check_frontend(fe::error_t status) {
  if (status.is_bad()) throw Error("cuDNN's attention failed: " + status.get_message());
}

/// Empty unless the op has spans.
Shape mask_shape(const AttentionSettings& settings, const Operands& operands) {
  if (settings.limits != AttentionSettings::Limits::spans) return {0};
  return {operands.inputs[0].shape[0], 1, operands.inputs[0].shape[1], operands.inputs[1].shape[1]};
}

class Builder {
 public:
  Builder(const AttentionSettings& settings, const Operands& operands) : settings_(settings), operands_(operands) {
    graph_->set_io_data_type(fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  std::shared_ptr<fe::graph::Graph> forward() && {
    auto [result, logarithms] =
        graph_->sdpa(input(0), input(1), input(2), configured(fe::graph::SDPA_attributes().set_generate_stats(true)));
    output(*result, 0);
    output(*logarithms, 1);
    return graph_;
  }

  std::shared_ptr<fe::graph::Graph> backward(bool deterministic) && {
    const auto gradients = graph_->sdpa_backward(
        input(0), input(1), input(2), input(3), input(5), input(4),
        configured(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(deterministic)));
    for (int i = 0; i < 3; ++i) output(*gradients[i], i);
    return graph_;
  }

 private:
  /// cuDNN has the heads before the positions, and gives everything four dimensions.
  static void describe(fe::graph::Tensor_attributes& tensor, View view, std::int64_t id) {
    if (view.rank() == 4) {
      const Shape dense = View::dense(view.type()).strides;
      for (int d = 0; d < 3; ++d)
        view.strides[d] = view.shape[d] > 1 ? view.strides[d] : d == 0 ? view.shape[1] * view.strides[1] : dense[d];
      view = view.permuted(std::array{0, 2, 1, 3});
    } else {
      view.shape.resize(4, 1);
      view = View::dense(view.type());
      tensor.set_data_type(view.dtype == DType::f32 ? fe::DataType_t::FLOAT : fe::DataType_t::INT32);
    }
    tensor.set_uid(id).set_dim(view.shape).set_stride(view.strides);
  }

  Attributes tensor(const View& view, std::int64_t id) const {
    fe::graph::Tensor_attributes attributes;
    describe(attributes, view, id);
    return graph_->tensor(attributes);
  }

  Attributes input(std::int64_t i) const { return tensor(operands_.inputs[i], first_operand + i); }

  void output(fe::graph::Tensor_attributes& tensor, int i) const {
    describe(tensor.set_output(true), operands_.outputs[i], first_operand + std::ssize(operands_.inputs) + i);
  }

  template <class Options>
  Options configured(Options options) const {
    options.set_attn_scale(settings_.scale).set_causal_mask(settings_.causal);
    if (counts_keys(settings_, operands_)) {
      const View counts = View::dense({DType::i32, {operands_.inputs[0].shape[0]}});
      options.set_padding_mask(true)
          .set_seq_len_kv(tensor(counts, key_counts))
          .set_seq_len_q(tensor(counts, query_counts));
    }
    if (const View view = View::dense({DType::bf16, mask_shape(settings_, operands_)}); view.size() > 0) {
      options.set_bias(
          graph_->tensor(fe::graph::Tensor_attributes().set_uid(mask).set_dim(view.shape).set_stride(view.strides)));
    }
    if (settings_.dropout > 0) {
      const auto word = [&](Id id) {
        Attributes made = tensor(View::dense({DType::i32, {1}}), id);
        made->set_data_type(fe::DataType_t::INT64);
        return made;
      };
      options.set_dropout(settings_.dropout, word(seed), word(offset));
    }
    return options;
  }

  const AttentionSettings& settings_;
  const Operands& operands_;
  std::shared_ptr<fe::graph::Graph> graph_ = std::make_shared<fe::graph::Graph>();
};

}  // namespace

Kernel fused_attention(const AttentionOp& op, const Operands& operands, Context& context) {
  const AttentionSettings settings = op.settings;
  const Owned<cudnnHandle_t> handle = cudnn_handle(context);
  const auto details = fmt::format("causal {} limits {} scale {} dropout {}", settings.causal,
                                   fmt::underlying(settings.limits), settings.scale, settings.dropout);
  const auto graph = context.remembered<fe::graph::Graph>(describe_problem(op, operands, details), [&] {
    Builder builder(settings, operands);
    auto built = operands.outputs.size() == 2 ? std::move(builder).forward()
                                              : std::move(builder).backward(context.deterministic());
    check_frontend(built->build(handle.get(), {fe::HeurMode_t::A}));
    return built;
  });

  const std::int64_t spacing = FusedExtras::spacing(operands.inputs[0].shape[0]);
  const std::size_t mask_at = sizeof(FusedExtras) + (2 * spacing * sizeof(int));
  const std::size_t mask_bytes = divide_up(element_count(mask_shape(settings, operands)), 128) * 256;
  const std::size_t extra_bytes = mask_at + mask_bytes;
  const auto run = [=, &context](const Addresses& at) {
    if (counts_keys(settings, operands) || settings.dropout > 0) prepare_extras(context, settings, operands, at);
    auto* const extras = static_cast<FusedExtras*>(at.scratch);
    auto* const counts = reinterpret_cast<int*>(extras + 1);
    std::unordered_map<std::int64_t, void*> addresses{
        {seed, &extras->seed}, {offset, &extras->offset}, {query_counts, counts}, {key_counts, counts + spacing}};
    if (mask_bytes > 0) {
      prepare_mask(context, settings, operands, at, addresses[mask] = static_cast<std::byte*>(at.scratch) + mask_at);
    }
    for (std::int64_t id = first_operand; const auto& list : {at.inputs, at.outputs}) {
      for (void* const address : list) addresses[id++] = address;
    }
    check_frontend(graph->execute(handle.get(), addresses, static_cast<std::byte*>(at.scratch) + extra_bytes));
    if (settings.padded()) clear_empty_samples(context, operands, at);
  };
  return {run, extra_bytes + static_cast<std::size_t>(graph->get_workspace_size())};
}

}  // namespace troupe::cuda
