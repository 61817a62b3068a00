#include "troupe/data/detail/chat/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/messages.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail {
namespace {

/// A record's fields, by their names in lower case. One that is null is not there.
class RecordFields {
 public:
  explicit RecordFields(const ChatRecord& record) : is_cells_(record.is_cells) {
    if (!record.json.starts_with('{') || record.json == "{") {
      throw InputError(R"(expected a whole object in each line or array element, as in {"messages": [...]})");
    }
    OrderedJson object = parse_chat_json(record.json, "");
    for (auto& [name, value] : object.get_ref<OrderedJson::object_t&>()) {
      if (value.is_null()) continue;
      if (names_.size() < 20) names_.push_back(csv::shown(name));
      const std::string key = lower_case(csv::trimmed(name));
      if (key == name || !fields_.contains(key)) fields_[key] = std::move(value);
    }
  }

  bool has(const std::string& name) const { return fields_.contains(name); }

  /// Empty if there is no such field.
  std::string text(const std::string& name) const {
    return has(name) ? text_of_content(fields_.at(name), fmt::format("the field {:?}", name)) : "";
  }

  /// Null if there is no such field. Tables and some data sets have the list as the text of its JSON.
  OrderedJson list(const std::string& name) const {
    return has(name) ? list_in(fields_.at(name), fmt::format("the field {:?}", name)) : OrderedJson();
  }

  /// Whether the field holds one message or several, rather than the words of one.
  bool has_messages(const std::string& name) const {
    if (!has(name)) return false;
    const OrderedJson& value = fields_.at(name);
    return value.is_structured() || (is_cells_ && spells_messages(value.get_ref<const std::string&>()));
  }

  /// The field's messages, or its words as one message of this role.
  OrderedJson messages(const std::string& name, std::string_view role) const {
    if (!has_messages(name)) return OrderedJson::array({plain_message(role, text(name))});
    return read_messages(fields_.at(name).is_object() ? OrderedJson::array({fields_.at(name)}) : list(name), name);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw InputError(fmt::format("has the fields [{}], expected {}", fmt::join(names_, ", "), expected));
  }

 private:
  static bool spells_messages(std::string_view cell) {
    std::string start(cell.substr(0, 64));
    std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\n'; });
    std::ranges::replace(start, '\'', '"');
    return start.starts_with(R"([{"role":)") || start.starts_with(R"([{"content":)") ||
           start.starts_with(R"([{"from":)");
  }

  std::map<std::string, OrderedJson> fields_;
  std::vector<std::string> names_;  ///< The first few, for a message.
  bool is_cells_;
};

OrderedJson joined_messages(OrderedJson first, const OrderedJson& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_from_assistant(const OrderedJson& message) { return member(message, "role") == "assistant"; }

/// OpenAI's field or ShareGPT's; null if the record has neither.
OrderedJson listed_messages(const RecordFields& fields) {
  for (const std::string name : {"messages", "conversations", "conversation"}) {
    if (const OrderedJson list = fields.list(name); !list.is_null()) return read_messages(list, name);
  }
  return {};
}

/// All of an Alpaca record but its answer.
OrderedJson alpaca_prompt(const RecordFields& fields) {
  OrderedJson messages = OrderedJson::array();
  for (const OrderedJson& turn : fields.list("history")) {
    if (!turn.is_array() || turn.size() != 2) {
      throw InputError(R"(the field "history" holds something else than pairs, as in [["question", "answer"]])");
    }
    messages.push_back(plain_message("user", text_of_content(turn[0], R"(the field "history")")));
    messages.push_back(plain_message("assistant", text_of_content(turn[1], R"(the field "history")")));
  }
  const std::string instruction = fields.text("instruction");
  const std::string input = fields.text("input");
  messages.push_back(plain_message("user", instruction + (instruction.empty() || input.empty() ? "" : "\n\n") + input));
  return messages;
}

OrderedJson chat_messages(const RecordFields& fields) {
  if (OrderedJson messages = listed_messages(fields); !messages.is_null()) return messages;
  if (fields.has("instruction") && fields.has("output")) {
    return joined_messages(alpaca_prompt(fields), fields.messages("output", "assistant"));
  }
  if (fields.has("prompt") && fields.has("completion")) {
    OrderedJson prompt = fields.messages("prompt", "user");
    for (OrderedJson& message : prompt) {
      if (is_from_assistant(message)) message["weight"] = 0;
    }
    return joined_messages(std::move(prompt), fields.messages("completion", "assistant"));
  }
  for (const auto& [one, other] : {std::pair("instruction", "output"), {"prompt", "completion"}}) {
    if (fields.has(one) == fields.has(other) || fields.has("chosen")) continue;
    fields.refuse(fmt::format(R"(also "{}", with a value that is not null)", fields.has(one) ? other : one));
  }
  fields.refuse(fields.has("chosen") ? R"(a conversation; pairs need data.kind = "preferences")"
                : fields.has("text") ? R"(a conversation; running text needs data.kind = "text")"
                                     : R"("messages", "conversations", "instruction" and "output", )"
                                       R"(or "prompt" and "completion")");
}

/// A missing answer would teach the model to say nothing.
void pass_over_empty_answers(OrderedJson& messages) {
  for (OrderedJson& message : messages) {
    const OrderedJson& content = member(message, "content");
    const bool is_blank = content.is_string()
                              ? content.get_ref<const std::string&>().find_first_not_of(" \t\r\n") == std::string::npos
                              : content.empty();
    if (is_from_assistant(message) && is_blank && !message.contains("tool_calls")) {
      message.emplace("weight", 0);
    }
  }
}

/// The whole conversation that ends in the field `name`, which may hold all of it or only the answer.
OrderedJson preference_messages(const RecordFields& fields, const std::string& name) {
  OrderedJson own = fields.messages(name, "assistant");
  if (own.empty() || !is_from_assistant(own.back())) {
    throw InputError(fmt::format("the field {:?} does not end with a message of the assistant", name));
  }
  if (!is_from_assistant(own.front())) {
    if (!fields.has_messages("prompt")) return own;
    const OrderedJson prompt = fields.messages("prompt", "user");
    return std::ranges::mismatch(prompt, own).in1 == prompt.end() ? own : joined_messages(prompt, own);
  }
  if (fields.has("prompt")) return joined_messages(fields.messages("prompt", "user"), own);
  if (fields.has("instruction")) return joined_messages(alpaca_prompt(fields), own);
  if (const OrderedJson prompt = listed_messages(fields); !prompt.is_null()) return joined_messages(prompt, own);
  fields.refuse(R"(also "prompt", unless "chosen" and "rejected" are whole lists of messages)");
}

OrderedJson first_question(const OrderedJson& messages) {
  const auto first = std::ranges::find(messages, "user", [](const OrderedJson& one) { return member(one, "role"); });
  return first == messages.end() ? OrderedJson() : member(*first, "content");
}

/// Adds what stands beside the messages.
Conversation conversation_of(OrderedJson messages, const RecordFields& fields) {
  const std::string system = fields.text("system");
  if (!system.empty() && !messages.empty() && member(messages.front(), "role") != "system") {
    messages.insert(messages.begin(), plain_message("system", system));
  }
  OrderedJson tools = read_tools(fields.list("tools"));
  for (OrderedJson& tool : tools) {
    const bool is_share_gpts = fields.has("conversations") && !tool.contains("function");
    if (is_share_gpts) tool = {{"type", "function"}, {"function", tool}};
  }
  return {.messages = std::move(messages), .tools = std::move(tools)};
}

}  // namespace

std::uint64_t digest_of_question(const OrderedJson& messages) {
  std::uint64_t so_far = 0;
  std::uint64_t before_last_answer = 0;
  const auto digest_of = [&](std::string_view text) { return content_digest(std::as_bytes(std::span(text)), so_far); };
  for (const OrderedJson& message : messages) {
    if (member(message, "role") == "assistant") before_last_answer = so_far;
    for (const char* const key : {"role", "content", "tool_calls"}) {
      const OrderedJson& value = member(message, key);
      so_far = value.is_string() ? digest_of(value.get_ref<const std::string&>()) : digest_of(value.dump());
    }
  }
  return before_last_answer;
}

const std::vector<std::string>& chat_fields(ChatKind kind) {
  static const std::vector<std::string> of_prompts{"messages", "conversations", "conversation", "system",
                                                   "tools",    "prompt",        "question",     "problem",
                                                   "answer",   "solution",      "completion"};
  static const std::vector<std::string> names{"messages", "conversations", "conversation", "system", "tools",
                                              "prompt",   "completion",    "instruction",  "input",  "output",
                                              "history",  "chosen",        "rejected"};
  return kind == ChatKind::prompts ? of_prompts : names;
}

std::vector<Conversation> conversations_in(const ChatRecord& record, ChatKind kind) {
  const RecordFields fields(record);
  std::vector<Conversation> conversations;
  if (kind == ChatKind::chat) {
    conversations.push_back(conversation_of(chat_messages(fields), fields));
    pass_over_empty_answers(conversations[0].messages);
    return conversations;
  }
  if (!fields.has("chosen") || !fields.has("rejected")) fields.refuse(R"("prompt", "chosen" and "rejected")");
  for (const std::string name : {"chosen", "rejected"}) {
    conversations.push_back(conversation_of(preference_messages(fields, name), fields));
  }
  if (first_question(conversations[0].messages) != first_question(conversations[1].messages)) {
    throw InputError(R"("chosen" and "rejected" begin with different questions, expected two answers to one prompt)");
  }
  return conversations;
}

Question question_in(const ChatRecord& record) {
  const RecordFields fields(record);
  const auto first_of = [&](std::initializer_list<std::string> names) {
    const auto* const found = std::ranges::find_if(names, [&](const std::string& name) { return fields.has(name); });
    return found == names.end() ? std::string() : *found;
  };
  const std::string asked = first_of({"prompt", "question", "problem"});
  OrderedJson messages = asked.empty() ? listed_messages(fields) : fields.messages(asked, "user");
  if (messages.is_null()) fields.refuse(R"("prompt", "question", "problem" or "messages")");
  const std::string answered = first_of({"answer", "solution", "completion"});
  if (fields.has_messages(answered))
    messages = joined_messages(std::move(messages), fields.messages(answered, "assistant"));
  std::string expected;
  if (!messages.empty() && is_from_assistant(messages.back())) {
    expected = text_of_content(member(messages.back(), "content"), "the last message");
    messages.erase(messages.size() - 1);
  }
  if (!answered.empty() && !fields.has_messages(answered)) expected = fields.text(answered);
  const OrderedJson question = first_question(messages);
  if (question.is_null() || (question.is_string() && question.get_ref<const std::string&>().empty()))
    throw InputError("has no words of the user, expected a prompt");
  return {conversation_of(std::move(messages), fields), std::move(expected)};
}

}  // namespace troupe::detail
