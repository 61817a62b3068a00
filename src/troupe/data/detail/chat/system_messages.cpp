#include "troupe/data/detail/chat/system_messages.hpp"

#include <algorithm>
#include <set>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

std::set<std::size_t> sources_in(const jinja::Rendering& rendering) {
  std::set<std::size_t> sources;
  for (const jinja::Quote& quote : rendering.text.quotes()) sources.insert(quote.source);
  return sources;
}

bool says_anything(const OrderedJson& content) {
  return content.is_string() ? !jinja::stripped(content.get_ref<const std::string&>()).empty() : !content.empty();
}

/// It is an earlier one than `answer` if tools were called in between.
std::size_t first_to_same_question(const OrderedJson& messages, std::size_t answer) {
  for (std::size_t index = answer; index > 0 && member(messages[index], "role") != "user"; --index) {
    if (member(messages[index], "role") == "assistant") answer = index;
  }
  return answer;
}

}  // namespace

SystemMessages::SystemMessages(const Conversation& conversation, const RenderedConversation& whole,
                               std::string_view header, MakeRenderer make_renderer)
    : conversation_(conversation), whole_(whole), header_(header), make_renderer_(std::move(make_renderer)) {
  const OrderedJson& messages = conversation.messages;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    const OrderedJson& message = messages[index];
    if (member(message, "role") == "system" && says_anything(member(message, "content"))) indices_.push_back(index);
  }
  const auto is_written = [&](std::size_t index) { return whole.has_quoted(QuoteSource::message(index)); };
  if (std::ranges::all_of(indices_, is_written)) return;

  // If the template would write other words in its place, it has taken the message for a switch, such as "/no_think".
  Conversation reworded = conversation;
  for (const std::size_t index : indices_) reworded.messages[index]["content"] = "Hello";
  const std::set<std::size_t> written = sources_in(make_renderer_(reworded)(messages.size(), false));
  std::erase_if(indices_,
                [&](std::size_t index) { return !is_written(index) && written.contains(QuoteSource::message(index)); });
}

std::optional<std::size_t> SystemMessages::missing_from(const RenderedConversation& text, std::size_t answer) const {
  if (indices_.empty()) return {};
  const AssistantTurn turn = text.turn_of(answer, header_);
  const auto missing = std::ranges::find_if(indices_, [&](std::size_t index) {
    return index < answer && turn.end > 0 && !text.has_quoted(QuoteSource::message(index), turn.begin);
  });
  return missing == indices_.end() ? std::nullopt : std::optional(*missing);
}

RenderedConversation SystemMessages::restored(const data::Tokenizer& tokenizer, std::size_t answer) const {
  const RenderMessages render = make_renderer_(conversation_);
  std::optional<std::size_t> missing = missing_from(whole_, answer);
  for (const std::size_t prompted : {answer, first_to_same_question(conversation_.messages, answer)}) {
    const AssistantTurn turn = whole_.turn_of(prompted, header_);
    if (turn.end == 0) continue;
    RenderedConversation text = whole_.with_prompt(tokenizer, render(prompted, true), turn.begin);
    missing = missing_from(text, answer);
    if (!missing) return text;
  }
  throw InputError(
      fmt::format("message {}: the chat template leaves out this system message; put its text into the "
                  "user's message, or set data.template to one that writes it",
                  missing.value() + 1));
}

}  // namespace troupe::detail
