#pragma once

// A language model as one file for llama.cpp and the programs that build on it.

#include <filesystem>
#include <string_view>

#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

/// Writes the model with its tokenizer, chat template and stop tokens. The tensors have transformers' names, and only
/// their `entry.shape` and `read` are used, one at a time. `dtype` is "f16", "q8_0", "bf16" or "f32".
///
/// What GGUF cannot hold is an InputError, and any earlier file then stays as it was.
void write_gguf(const std::filesystem::path& file, const PublishedFiles& files, const SavedTensors& tensors,
                std::string_view dtype);

}  // namespace troupe::detail
