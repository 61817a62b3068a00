#include "troupe/models/gpt2.hpp"

#include "troupe/ops/detail/arguments.hpp"

namespace troupe::models {

DecoderOptions gpt2_options(const TransformerOptions& options) {
  detail::expect(options.heads >= 1 && options.width % options.heads == 0, "gpt2",
                 "a width that is a multiple of its heads");
  return {.family = decoder_family("gpt2"),
          .transformer = options,
          .kv_heads = options.heads,
          .head_width = options.width / options.heads,
          .hidden = 4 * options.width};
}

}  // namespace troupe::models
