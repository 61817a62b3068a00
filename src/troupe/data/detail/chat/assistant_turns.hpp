#pragma once

// Finds the assistant's turns in a rendered conversation. Few templates mark them, and comparing the renderings of ever
// longer beginnings is slow, and wrong where a template rewrites earlier turns. But nearly all loop over the messages,
// and the interpreter records what each pass writes. A turn is its message's pass, less the header that the template
// would have given as a prompt, up to the token that ends it.

#include "troupe/data/detail/chat/template_input.hpp"
#include "troupe/data/detail/jinja/interpreter.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Renders the first `count` messages of one conversation.
using RenderMessages = std::function<jinja::Rendering(std::size_t count, bool add_generation_prompt)>;

/// What the template adds to the first `count` messages to make the assistant speak. Some add nothing.
std::string assistant_header(const RenderMessages& render, std::size_t count);

struct AssistantTurn {
  std::size_t begin = 0;       ///< After the header.
  std::size_t quotes_end = 0;  ///< After the last of the message's own text, or `begin`.
  std::size_t end = 0;         ///< After all that the template writes for the message.
};

/// A conversation of `count` messages, rendered and tokenized.
class RenderedConversation {
 public:
  RenderedConversation(const data::Tokenizer& tokenizer, RenderMessages render, std::size_t count,
                       bool add_generation_prompt = false);

  const data::Encoding& encoding() const { return encoding_; }

  /// Whether the template has written anything from this QuoteSource, at all or before this byte.
  bool has_quoted(std::size_t source, std::size_t before = nowhere) const { return first_quotes_[source] < before; }

  /// The same conversation, with `prompt` in place of all before this byte.
  RenderedConversation with_prompt(const data::Tokenizer& tokenizer, jinja::Rendering prompt, std::size_t end) const;

  /// Throws an InputError if the template gives no way to tell.
  AssistantTurn turn_of(std::size_t message, std::string_view header) const;

  /// The place of the first token that reaches beyond this byte.
  std::size_t token_after(std::size_t byte) const;

  /// Sets `trained` for the tokens that the model has to give for this message.
  void mark_turn(std::size_t message, std::string_view header, std::int32_t end_of_turn,
                 std::vector<bool>& trained) const;

 private:
  static constexpr std::size_t nowhere = std::string_view::npos;

  std::optional<jinja::Stretch> own_quotes(std::size_t message, jinja::Stretch within) const;
  jinja::Stretch stretch_by_comparing(std::size_t message) const;
  std::string_view text_of(std::size_t token) const;
  jinja::Stretch core_of(std::size_t token) const;

  RenderMessages render_;
  jinja::Rendering rendering_;
  data::Encoding encoding_;
  std::vector<std::size_t> first_quotes_;  ///< For each QuoteSource.
  std::vector<jinja::Stretch> passes_;     ///< For each message, the pass that writes it; empty if there is none.
};

}  // namespace troupe::detail
