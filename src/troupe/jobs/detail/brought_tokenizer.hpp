#pragma once

#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/jobs/detail/model_source.hpp"

namespace troupe::detail {

/// The folder of `lora.from`, if that has a tokenizer of its own, and so perhaps another chat template. Else empty.
std::filesystem::path adapter_with_tokenizer(const Config& config);

/// The tokenizer of such an adapter, or else that which came with the model. `preparation` is that of its run, if any.
data::Tokenizer brought_tokenizer(const Config& config, const ModelSource& source,
                                  const data::Preparation* preparation);

}  // namespace troupe::detail
