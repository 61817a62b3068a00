#pragma once

#include <string>
#include <string_view>

namespace troupe::detail {

/// A template in plain words, for a model that has none. It begins with `start`, which may be empty, and has `end`
/// after each of the assistant's messages. It spells both out, so it needs no variable from the tokenizer's files.
std::string default_chat_template(std::string_view start, std::string_view end);

}  // namespace troupe::detail
