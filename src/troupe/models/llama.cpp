#include "troupe/models/llama.hpp"

#include "troupe/ops/detail/arguments.hpp"

namespace troupe::models {
namespace {

DecoderOptions llama_options(const LlamaOptions& options) {
  const TransformerOptions& sizes = options.transformer;
  detail::expect(sizes.heads >= 1 && sizes.width % (2 * sizes.heads) == 0, "llama", "heads of an even width");
  return {.family = decoder_family("llama"),
          .transformer = sizes,
          .kv_heads = options.kv_heads,
          .head_width = sizes.width / sizes.heads,
          .hidden = options.hidden,
          .eps = options.eps,
          .tie_embeddings = options.tie_embeddings,
          .rope = {.theta = options.rope_theta, .width = sizes.width / sizes.heads}};
}

}  // namespace

Llama::Llama(const LlamaOptions& options) : Decoder(llama_options(options)) {}

}  // namespace troupe::models
