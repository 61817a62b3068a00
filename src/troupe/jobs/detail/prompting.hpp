#pragma once

// How a language model is asked, and how its files say that it answers.

#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/models/generator.hpp"

namespace troupe::detail {

class ChatFormat;

/// A text to continue. It gets what the tokenizer puts before a text, and not what it puts behind one.
models::Tokens tokens_to_continue(const data::Tokenizer& tokenizer, std::string_view text);

/// A user's message, up to where the assistant begins to answer.
models::Tokens tokens_to_answer(const ChatFormat& format, std::string_view message);

/// The tokenizer's end of text, the ends that the model's files name, and the end of a turn if there is a `format`.
models::Tokens stop_tokens(const PublishedFiles& files, const data::Tokenizer& tokenizer, const ChatFormat* format);

/// What a Generator of these sizes takes on its device: values in the job's precision, and about so many bytes of the
/// arena.
std::int64_t cache_values(const models::DecoderOptions& options, std::int64_t rows, std::int64_t context);
std::size_t answering_arena(const models::DecoderOptions& options, std::int64_t rows, std::int64_t context);

/// What generation_config.json says, with transformers' defaults; ours if there is no such file. Without `do_sample`
/// the temperature is 0, unless the caller `insists_on_drawing`.
models::SamplingOptions published_sampling(const PublishedFiles& files, bool insists_on_drawing);

}  // namespace troupe::detail
