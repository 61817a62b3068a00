#pragma once

#include "troupe/core/config.hpp"
#include "troupe/models/decoder.hpp"

namespace troupe::detail {

/// No default is written into the job, since a job without the key leaves the choice to `train.strategy = "auto"`.
inline bool read_checkpointing(const Config& config) {
  return config.find<bool>("train.gradient_checkpointing").value_or(false);
}

/// Of a job whose `model.kind` is a family of decoders.
models::DecoderOptions read_decoder(const Config& config);

}  // namespace troupe::detail
