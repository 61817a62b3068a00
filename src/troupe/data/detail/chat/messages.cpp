#include "troupe/data/detail/chat/messages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail {
namespace {

struct RoleName {
  std::string_view name;
  std::string_view role;
  bool is_only_share_gpts = false;
};

constexpr RoleName role_names[] = {{"system", "system"},
                                   {"developer", "system"},
                                   {"user", "user"},
                                   {"assistant", "assistant"},
                                   {"tool", "tool"},
                                   {"human", "user", true},
                                   {"gpt", "assistant", true},
                                   {"function_call", "assistant", true},
                                   {"observation", "tool", true},
                                   {"function_response", "tool", true}};

[[noreturn]] void refuse_value(std::string_view subject, const OrderedJson& value, std::string_view expected) {
  throw InputError(fmt::format("{} holds {:.40}, expected {}", subject, value.dump(), expected));
}

const RoleName& role_name_of(const OrderedJson& message) {
  const bool is_share_gpts = member(message, "role").is_null();
  const OrderedJson& given = member(message, is_share_gpts ? "from" : "role");
  if (given.is_null()) refuse_value("a message", message, R"(an object with "role" and "content")");
  const std::string name = given.is_string() ? csv::folded(given.get_ref<const std::string&>()) : "";
  const RoleName* const found = std::ranges::find(role_names, name, &RoleName::name);
  if (found != std::end(role_names) && (is_share_gpts || !found->is_only_share_gpts)) return *found;
  throw InputError(fmt::format("a message has the role {:.40}, expected {}", given.dump(),
                               is_share_gpts ? R"("system", "human", "gpt", "function_call" or "observation")"
                                             : R"("system", "user", "assistant" or "tool")"));
}

OrderedJson read_tool_call(OrderedJson call) {
  if (member(call, "name").is_string()) call = {{"type", "function"}, {"function", call}};
  if (!member(member(call, "function"), "name").is_string()) {
    refuse_value("a tool call", call, R"({"function": {"name": "...", "arguments": {...}}})");
  }
  if (OrderedJson& arguments = call["function"]["arguments"]; arguments.is_null()) arguments = OrderedJson::object();
  return call;
}

/// ShareGPT's has one call or a list of them in place of its words.
OrderedJson calls_in_value(const OrderedJson& value) {
  const OrderedJson calls = value.is_string() ? parse_chat_json(value.get<std::string>(), "a function_call") : value;
  return calls.is_array() ? calls : OrderedJson::array({calls});
}

OrderedJson read_message(const OrderedJson& given) {
  const RoleName& name = role_name_of(given);
  const OrderedJson& content = member(given, member(given, "content").is_null() ? "value" : "content");
  const OrderedJson& listed = member(given, "tool_calls");
  const bool is_call = name.name == "function_call";
  const OrderedJson calls = is_call            ? calls_in_value(content)
                            : listed.is_null() ? OrderedJson()
                                               : list_in(listed, R"(a message's "tool_calls")");
  if (content.is_null() && calls.empty()) {
    throw InputError(fmt::format(R"(a message of the role "{}" has no "content")", name.name));
  }

  OrderedJson message = plain_message(name.role, "");
  if (!is_call && !content.is_null()) {
    const bool is_for_template = content.is_array() || (content.is_object() && name.role == "tool");
    message["content"] = is_for_template ? content : OrderedJson(text_of_content(content, "a message's content"));
  }
  for (const OrderedJson& call : calls) message["tool_calls"].push_back(read_tool_call(call));
  for (const auto& [key, value] : given.get_ref<const OrderedJson::object_t&>()) {
    if (!value.is_null() && !is_one_of(key, {"from", "value", "tool_calls"})) message.emplace(key, OrderedJson(value));
  }
  if (const OrderedJson& weight = member(message, "weight"); !weight.is_null() && weight != 0 && weight != 1) {
    refuse_value("a message's weight", weight, "0 or 1");
  }
  return message;
}

}  // namespace

OrderedJson parse_chat_json(std::string_view text, std::string_view subject) try {
  return parse_ordered_json(text, "");
} catch (const InputError& error) {
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find(": ") + 2);  // The line within `text`.
  if (text.starts_with("{'") || text.starts_with("[{'")) {
    cause = "this is how Python prints its values; save them as JSON, with json.dumps";
  }
  throw InputError(subject.empty() ? std::string(cause) : fmt::format("in {}: {}", subject, cause));
}

OrderedJson list_in(const OrderedJson& value, std::string_view subject) {
  if (value.is_string() && value.get_ref<const std::string&>().empty()) return {};
  OrderedJson list = value.is_string() ? parse_chat_json(value.get_ref<const std::string&>(), subject) : value;
  if (!list.is_array() && !list.is_null()) refuse_value(subject, value, "a list");
  return list;
}

std::string text_of_content(const OrderedJson& content, std::string_view subject) {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_number() && !content.is_boolean()) refuse_value(subject, content, "text");
  return content.dump();
}

OrderedJson plain_message(std::string_view role, std::string content) {
  return {{"role", role}, {"content", std::move(content)}};
}

OrderedJson read_messages(const OrderedJson& list, std::string_view field) {
  OrderedJson messages = OrderedJson::array();
  for (const OrderedJson& message : list) {
    if (!message.is_object()) refuse_value(fmt::format("the field {:?}", field), message, "messages, each an object");
    messages.push_back(read_message(message));
  }
  return messages;
}

OrderedJson read_tools(OrderedJson list) {
  for (OrderedJson& tool : list) {
    if (tool.is_string()) tool = parse_chat_json(tool.get<std::string>(), "a tool");
    if (!tool.is_object()) refuse_value(R"(the field "tools")", tool, "tools, each an object");
  }
  return list.empty() ? OrderedJson() : std::move(list);
}

}  // namespace troupe::detail
