#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "troupe/data/detail/chat/conversation.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// How a conversation becomes a model's tokens: a tokenizer, a Jinja template and the special tokens that it names.
/// Copies share their state, and any thread may use them. A conversation that the template refuses is an InputError,
/// to which the caller adds the file and the line.
class ChatFormat {
 public:
  /// Texts by the names of their files.
  using Files = std::map<std::string, std::string>;

  /// Reads chat_template.jinja, chat_template.json, tokenizer_config.json, special_tokens_map.json and
  /// generation_config.json; any may lack. A model without a template gets the default one.
  static ChatFormat from_files(data::Tokenizer tokenizer, const Files& files, std::string_view origin);

  /// The same from a model's folder. An empty path has no files.
  static ChatFormat from_folder(data::Tokenizer tokenizer, const std::filesystem::path& folder);

  /// The inverse of `to_json`, which holds all but the tokenizer.
  static ChatFormat from_json(data::Tokenizer tokenizer, const Json& json, std::string_view origin);
  Json to_json() const;

  /// With another template in place of the model's.
  ChatFormat with_template(std::string jinja, std::string_view origin) const;

  /// What transformers' `apply_chat_template` gives.
  std::string text(const Conversation& conversation, bool add_generation_prompt) const;

  struct Training {
    ChatTokens tokens;
    bool has_late_system_message = false;  ///< The template puts one after an answer that it was meant for.
  };

  /// The tokens of the whole conversation, of which the assistant's and their end of turn are trained on. If that text
  /// loses a system message, it begins with the prompt for the last answer instead, or is refused.
  Training training(const Conversation& conversation, TrainedTurns turns) const;

  ChatTokens training_tokens(const Conversation& conversation, TrainedTurns turns = TrainedTurns::all) const {
    return training(conversation, turns).tokens;
  }

  /// The tokens up to where the assistant begins its next message.
  std::vector<std::int32_t> prompt_tokens(const Conversation& conversation) const;

  /// The token that ends an assistant's message, which need not be the tokenizer's end of text.
  std::int32_t end_of_turn() const;

  /// A model's files, changed so that they carry this template and stop at its end of turn. A file that does so
  /// already stays as it is, byte for byte.
  Files publish(Files files) const;

  const std::string& template_text() const;
  bool is_models_own() const;
  const data::Tokenizer& tokenizer() const;

 private:
  struct State;

  explicit ChatFormat(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace troupe::detail
