#pragma once

// Messages and tools as people save them become what chat templates expect. A fault is an InputError, in which
// `subject` names what holds it.

#include <string>
#include <string_view>

#include "troupe/core/detail/ordered_json.hpp"

namespace troupe::detail {

/// As `parse_ordered_json`, for text whose place the caller names.
OrderedJson parse_chat_json(std::string_view text, std::string_view subject);

/// A list, or the one that a string spells in JSON. An empty string gives null.
OrderedJson list_in(const OrderedJson& value, std::string_view subject);

/// From a string, a number or a truth value.
std::string text_of_content(const OrderedJson& content, std::string_view subject);

OrderedJson plain_message(std::string_view role, std::string content);

/// From OpenAI's or ShareGPT's messages in the field `field`. Each then has a `role` and a `content`, and no member
/// that is null.
OrderedJson read_messages(const OrderedJson& list, std::string_view field);

/// Null for a list that is null or empty.
OrderedJson read_tools(OrderedJson list);

}  // namespace troupe::detail
