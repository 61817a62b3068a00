#include "troupe/data/detail/chat/chat_format.hpp"

#include <algorithm>
#include <set>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/assistant_turns.hpp"
#include "troupe/data/detail/chat/chat_settings.hpp"
#include "troupe/data/detail/chat/default_template.hpp"
#include "troupe/data/detail/chat/system_messages.hpp"
#include "troupe/data/detail/jinja/template.hpp"

namespace troupe::detail {
namespace {

/// Empty unless the token is a special one.
std::string name_of_special(const data::Tokenizer& tokenizer, std::int32_t token) {
  for (const auto& [name, id] : tokenizer.special_tokens()) {
    if (id == token) return name;
  }
  return {};
}

/// A byte's token has a name other than its spelling, and SentencePiece puts a space before it.
std::optional<std::int32_t> token_spelt(const data::Tokenizer& tokenizer, const std::string& spelling) {
  if (const auto token = tokenizer.find(spelling)) return token;
  const std::vector<std::int32_t> tokens = tokenizer.encode(spelling, false);
  if (tokens.empty() || tokenizer.decode(std::span(tokens).last(1)) != spelling) return {};
  return tokens.back();
}

/// For a tokenizer whose files name none. One without any, such as that of bytes, gets ASCII's "end of transmission".
std::string spelling_of_end(const data::Tokenizer& tokenizer) {
  const auto end = tokenizer.end_of_text();
  return end ? tokenizer.decode(std::span(&*end, 1)) : "\x04";
}

/// The token that the tokenizer puts before every text, and with which the model has learnt to begin; or "".
std::string spelling_of_start(const data::Tokenizer& tokenizer) {
  const std::vector<std::int32_t> tokens = tokenizer.encode("a");
  const std::vector<std::int32_t> bare = tokenizer.encode("a", false);
  return !bare.empty() && tokens.front() != bare.front() ? name_of_special(tokenizer, tokens.front()) : "";
}

/// The shortest conversation that shows how a template ends an answer.
Conversation trial_conversation(bool has_system) {
  Conversation trial;
  for (const std::string role : {"system", "user", "assistant"}) {
    if (has_system || role != "system") trial.messages.push_back({{"role", role}, {"content", "Hello"}});
  }
  return trial;
}

bool is_said_by(const OrderedJson& message, const char* role) { return member(message, "role") == role; }

std::vector<std::size_t> messages_to_train(const OrderedJson& messages, TrainedTurns turns) {
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (!is_said_by(messages[index], "assistant")) continue;
    if (turns == TrainedTurns::last) indices.clear();
    const OrderedJson& weight = member(messages[index], "weight");
    if (weight != 0 && weight != false) indices.push_back(index);
  }
  return indices;
}

}  // namespace

struct ChatFormat::State {
  State(data::Tokenizer given, ChatSettings read)
      : tokenizer(std::move(given)),
        settings(std::move(read)),
        usual(settings.templates.usual, settings.origin),
        for_tools(settings.templates.for_tools.empty()
                      ? usual
                      : jinja::Template(settings.templates.for_tools, settings.origin + " (tool_use)")) {
    for (const auto& [name, token] : settings.named_tokens) variables.set(jinja::Text(name), jinja::Text(token));
    variables.set(jinja::Text("documents"), jinja::None{});
    if (const auto eos = settings.named_tokens.find("eos_token"); eos != settings.named_tokens.end()) {
      end_of_text = token_spelt(tokenizer, eos->second);
    }
    try {
      study(false);
    } catch (const InputError&) {  // Some templates insist on a system message.
      study(true);
    }
  }

  RenderMessages renderer(const Conversation& conversation) const {
    return [this, input = template_input(conversation)](std::size_t count, bool add_generation_prompt) {
      jinja::Dict all = variables;
      all.set(jinja::Text("messages"), jinja::List{{input.messages.begin(), input.messages.begin() + count}});
      all.set(jinja::Text("tools"), input.tools);
      all.set(jinja::Text("add_generation_prompt"), add_generation_prompt);
      return (input.tools.truth() ? for_tools : usual).render(all);
    };
  }

  /// Learns the template's habits from a trial.
  void study(bool with_system) {
    const std::size_t count = with_system ? 3 : 2;
    const RenderMessages render = renderer(trial_conversation(with_system));
    header = assistant_header(render, count - 1);
    end_of_turn = find_end_of_turn(RenderedConversation(tokenizer, render, count), count - 1);
  }

  /// The token within the answer's turn at which the model stops, or else the first special one after the answer.
  std::optional<std::int32_t> find_end_of_turn(const RenderedConversation& trial, std::size_t answer) const {
    const AssistantTurn turn = trial.turn_of(answer, header);
    const auto& [tokens, ranges] = trial.encoding();
    std::set<std::int32_t> special;
    for (const auto& [name, id] : tokenizer.special_tokens()) special.insert(id);
    std::optional<std::int32_t> first;
    for (std::size_t place = trial.token_after(turn.quotes_end); turn.end > 0 && place < tokens.size(); ++place) {
      const std::int32_t token = tokens[place];
      const bool stops = token == end_of_text || std::ranges::count(settings.stop_tokens, token) > 0;
      if (stops && ranges[place].begin < turn.end) return token;
      if (!first && (stops || special.contains(token))) first = token;
    }
    return first;
  }

  /// A system message can change the header, as by turning thinking off, so the conversation's first prompt decides.
  std::string header_for(const OrderedJson& messages, const RenderMessages& render) const {
    for (std::size_t count = 1; count < messages.size(); ++count) {
      if (is_said_by(messages[count - 1], "user") && is_said_by(messages[count], "assistant")) {
        // What comes before the usual header is the prompt's, as a system message is that only prompts have.
        const std::string own = assistant_header(render, count);
        return !header.empty() && own.ends_with(header) ? header : own;
      }
    }
    return header;
  }

  data::Tokenizer tokenizer;
  ChatSettings settings;
  jinja::Template usual;
  jinja::Template for_tools;
  jinja::Dict variables;
  std::optional<std::int32_t> end_of_text;
  std::optional<std::int32_t> end_of_turn;
  std::string header;
};

ChatFormat ChatFormat::from_files(data::Tokenizer tokenizer, const Files& files, std::string_view origin) {
  ChatSettings settings = read_chat_settings(files, origin);
  const std::string& end = settings.named_tokens.try_emplace("eos_token", spelling_of_end(tokenizer)).first->second;
  if (!settings.is_models_own) {
    settings.templates = {default_chat_template(spelling_of_start(tokenizer), end)};
    settings.origin = "the default chat template";
  }
  return ChatFormat(std::make_shared<State>(std::move(tokenizer), std::move(settings)));
}

ChatFormat ChatFormat::from_folder(data::Tokenizer tokenizer, const std::filesystem::path& folder) {
  Files files;
  for (const char* const name : {"chat_template.jinja", "chat_template.json", "tokenizer_config.json",
                                 "special_tokens_map.json", "generation_config.json"}) {
    const std::filesystem::path file = folder / name;
    if (std::error_code absent; !folder.empty() && std::filesystem::exists(file, absent)) {
      files[name] = decode_text(read_file(file, 64 << 20), file.string());
    }
  }
  return from_files(std::move(tokenizer), files, folder.string());
}

ChatFormat ChatFormat::from_json(data::Tokenizer tokenizer, const Json& json, std::string_view origin) {
  ChatSettings settings{.origin = fmt::format("{}: template", origin)};
  try {
    json.at("template").get_to(settings.templates.usual);
    json.at("template_for_tools").get_to(settings.templates.for_tools);
    json.at("is_models_own").get_to(settings.is_models_own);
    json.at("named_tokens").get_to(settings.named_tokens);
    json.at("stop_tokens").get_to(settings.stop_tokens);
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{}: is damaged: its chat format cannot be read", origin));
  }
  return ChatFormat(std::make_shared<State>(std::move(tokenizer), std::move(settings)));
}

Json ChatFormat::to_json() const {
  const ChatSettings& settings = state_->settings;
  return {{"template", settings.templates.usual},
          {"template_for_tools", settings.templates.for_tools},
          {"is_models_own", settings.is_models_own},
          {"named_tokens", settings.named_tokens},
          {"stop_tokens", settings.stop_tokens}};
}

ChatFormat ChatFormat::with_template(std::string jinja, std::string_view origin) const {
  if (jinja::stripped(jinja).empty()) throw InputError(fmt::format("{}: the chat template is empty", origin));
  ChatSettings settings = state_->settings;
  settings.templates = {std::move(jinja)};
  settings.origin = origin;
  settings.is_models_own = false;
  return ChatFormat(std::make_shared<State>(state_->tokenizer, std::move(settings)));
}

std::string ChatFormat::text(const Conversation& conversation, bool add_generation_prompt) const {
  const RenderMessages render = state_->renderer(conversation);
  return std::string(render(conversation.messages.size(), add_generation_prompt).text.view());
}

ChatFormat::Training ChatFormat::training(const Conversation& conversation, TrainedTurns turns) const {
  if (!state_->end_of_turn) {
    throw InputError(
        fmt::format("{}: puts no special token of this tokenizer after the assistant's message, so the "
                    "model would not learn to stop; end that message with {{{{ eos_token }}}}",
                    state_->settings.origin));
  }
  const OrderedJson& messages = conversation.messages;
  const RenderMessages render = state_->renderer(conversation);
  const RenderedConversation whole(state_->tokenizer, render, messages.size());
  const std::string header = state_->header_for(messages, render);
  const std::vector<std::size_t> answers = messages_to_train(messages, turns);
  const SystemMessages system(conversation, whole, header, std::bind_front(&State::renderer, state_));
  std::optional<RenderedConversation> restored;
  if (!answers.empty() && system.missing_from(whole, answers.back())) {
    restored = system.restored(state_->tokenizer, answers.back());
  }

  const RenderedConversation& rendered = restored ? *restored : whole;
  const std::vector<std::int32_t>& tokens = rendered.encoding().tokens;
  Training result{{tokens, std::vector<bool>(tokens.size())},
                  !answers.empty() && system.missing_from(rendered, answers.front())};
  for (const std::size_t index : answers) {
    if (!member(messages[index], "tool_calls").empty() && !rendered.has_quoted(QuoteSource::calls(index))) {
      throw InputError(
          fmt::format("message {}: the chat template leaves out its tool calls; set data.template to one "
                      "that writes them",
                      index + 1));
    }
    rendered.mark_turn(index, header, *state_->end_of_turn, result.tokens.trained);
  }
  return result;
}

std::vector<std::int32_t> ChatFormat::prompt_tokens(const Conversation& conversation) const {
  const RenderMessages render = state_->renderer(conversation);
  return RenderedConversation(state_->tokenizer, render, conversation.messages.size(), true).encoding().tokens;
}

std::int32_t ChatFormat::end_of_turn() const {
  if (const auto token = state_->end_of_turn ? state_->end_of_turn : state_->end_of_text) return *token;
  throw InputError(state_->settings.origin + ": the tokenizer has no token that could end the assistant's message");
}

ChatFormat::Files ChatFormat::publish(Files files) const {
  write_chat_templates(state_->settings.templates, files);
  write_stop_token(end_of_turn(), files);
  // A template may use `eos_token`. Naming an ordinary token so would make it special, and change how text is encoded.
  const std::string end = name_of_special(state_->tokenizer, state_->end_of_text.value_or(-1));
  if (!is_models_own() && !end.empty()) write_end_of_text(end, files);
  return files;
}

const std::string& ChatFormat::template_text() const { return state_->settings.templates.usual; }
bool ChatFormat::is_models_own() const { return state_->settings.is_models_own; }
const data::Tokenizer& ChatFormat::tokenizer() const { return state_->tokenizer; }

}  // namespace troupe::detail
