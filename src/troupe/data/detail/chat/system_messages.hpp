#pragma once

// Templates differ in where they put a system message. Some write it only if the user speaks last, so that a prompt has
// it and a finished conversation does not. Some never write it.

#include "troupe/data/detail/chat/assistant_turns.hpp"

namespace troupe::detail {

/// The system messages of one conversation, which its answers must not lose.
class SystemMessages {
 public:
  using MakeRenderer = std::function<RenderMessages(const Conversation&)>;

  /// `whole` is the conversation as the template renders it, and `header` begins an assistant's turn there.
  SystemMessages(const Conversation& conversation, const RenderedConversation& whole, std::string_view header,
                 MakeRenderer make_renderer);

  /// The first of those before this answer that the text does not have before it.
  std::optional<std::size_t> missing_from(const RenderedConversation& text, std::size_t answer) const;

  /// `whole`, with the prompt that generation would give for this answer, or else for the first answer to its question.
  /// Throws an InputError if both lack a system message.
  RenderedConversation restored(const data::Tokenizer& tokenizer, std::size_t answer) const;

 private:
  const Conversation& conversation_;
  const RenderedConversation& whole_;
  std::string_view header_;
  MakeRenderer make_renderer_;
  std::vector<std::size_t> indices_;  ///< Less those that are blank, or only a switch that the template takes out.
};

}  // namespace troupe::detail
