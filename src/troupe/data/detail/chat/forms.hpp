#pragma once

// The forms in which people write conversations down. A fault is an InputError, to which the caller adds the place.

#include <string>
#include <vector>

#include "troupe/data/detail/chat/conversation.hpp"
#include "troupe/data/detail/chat/record_files.hpp"

namespace troupe::detail {

/// The names of all fields that are read.
const std::vector<std::string>& chat_fields(ChatKind kind);

/// For `chat`, the one conversation of a record; for `preferences`, the chosen and the rejected one.
std::vector<Conversation> conversations_in(const ChatRecord& record, ChatKind kind);

/// What a model is asked, and the answer that a reward may compare with; empty if the record has none.
struct Question {
  Conversation conversation;
  std::string expected;
};

Question question_in(const ChatRecord& record);

/// Records that ask the same are copies, however they answer. So this leaves out the assistant's last message.
std::uint64_t digest_of_question(const OrderedJson& messages);

}  // namespace troupe::detail
