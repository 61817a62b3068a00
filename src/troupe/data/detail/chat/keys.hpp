#pragma once

// The `chat`, `preferences` and `prompts` kinds of data, as a job file and a run folder speak of them.

#include <string_view>

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

class ChatFormat;

/// A sample is a row of whole sequences. Its input is i32[fields, context]: the tokens, the position of each in its own
/// sequence, and the number of that sequence in the row. Its target is i32[context]: the next token where that is
/// trained, and else `data::padding_target`. Padding is 0 in all three fields.
struct PackedRow {
  static constexpr std::int64_t tokens = 0, positions = 1, sequences = 2, fields = 3;
};

/// Pair k of a row is the sequences 2k, with the chosen answer, and 2k + 1, with the rejected one.
constexpr std::int64_t most_pairs_in_a_row = 32;

/// Both read data.path, valid, context, pack, template and encoding. `longest` is the model's context.
data::Splits read_chat(const Config& config, const ChatFormat& format, std::int64_t longest);
data::Splits read_preferences(const Config& config, const ChatFormat& format, std::int64_t longest);

/// Both sides are `Prompts`. It reads data.path, valid, template and encoding.
data::Splits read_prompts(const Config& config, const ChatFormat& format);

/// Rows of padding that stand for either kind in a plan. They are as long as data.context or its default could be.
data::Splits planned_chat(const Config& config, std::int64_t longest, std::int64_t vocabulary);

/// Of any of these kinds, from what its `to_json` has written. Throws an InputError that begins with `origin`.
std::shared_ptr<const data::Preparation> chat_preparation(std::string_view json, std::string_view origin);

/// Null for other kinds of data.
const ChatFormat* chat_format_of(const data::Preparation& preparation);

}  // namespace troupe::detail
