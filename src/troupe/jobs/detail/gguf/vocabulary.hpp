#pragma once

#include "troupe/jobs/detail/gguf/file.hpp"
#include "troupe/jobs/detail/published_files.hpp"

namespace troupe::detail::gguf {

/// The keys of a model's tokenizer, chat template and stop tokens. The list of tokens is filled up to the `rows` of the
/// model's embedding. A tokenizer for which llama.cpp has no name is an InputError.
Metadata tokenizer_keys(const PublishedFiles& files, std::int64_t rows);

}  // namespace troupe::detail::gguf
