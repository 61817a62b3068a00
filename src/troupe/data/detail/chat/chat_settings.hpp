#pragma once

// What a model's files say about conversations: reading that from them, and writing it into them.

#include "troupe/data/detail/chat/chat_format.hpp"

namespace troupe::detail {

struct ChatTemplates {
  std::string usual;      ///< Empty if the model has no template.
  std::string for_tools;  ///< Empty unless the model has another for conversations with tools.

  bool operator==(const ChatTemplates&) const = default;
};

struct ChatSettings {
  ChatTemplates templates;
  std::string origin;  ///< What a message calls the templates.
  bool is_models_own = false;
  std::map<std::string, std::string> named_tokens;  ///< By a template's variables, such as "bos_token".
  std::vector<std::int32_t> stop_tokens;
};

/// As transformers reads them. `origin` is where the files are. A damaged one is an InputError.
ChatSettings read_chat_settings(const ChatFormat::Files& files, std::string_view origin);

/// These change only what `files` do not say already.
void write_chat_templates(const ChatTemplates& templates, ChatFormat::Files& files);
void write_end_of_text(const std::string& token, ChatFormat::Files& files);
void write_stop_token(std::int32_t token, ChatFormat::Files& files);

}  // namespace troupe::detail
