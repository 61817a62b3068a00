#pragma once

#include "troupe/jobs/detail/gguf/architecture.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail::gguf {

/// A model's tensors under llama.cpp's names and in its layouts, the table of tokens first. Matrices get `type`, and
/// all else stays f32. A tensor for which llama.cpp has no place is an InputError.
std::vector<TensorSource> converted_tensors(const Architecture& architecture, const SavedTensors& saved, Type type);

}  // namespace troupe::detail::gguf
