#pragma once

// The forms in which people write conversations down. A fault is an InputError, to which the caller adds the place.

#include <string>
#include <vector>

#include "troupe/data/detail/chat/conversation.hpp"
#include "troupe/data/detail/chat/record_files.hpp"

namespace troupe::detail {

enum class ChatKind { chat, preferences };

/// The names of all fields that are read.
const std::vector<std::string>& chat_fields();

/// For `chat`, the one conversation of a record; for `preferences`, the chosen and the rejected one.
std::vector<Conversation> conversations_in(const ChatRecord& record, ChatKind kind);

}  // namespace troupe::detail
