#pragma once

// A conversation as a template gets it. Every string but the roles is a quote, whose source says where it stood.

#include "troupe/data/detail/chat/conversation.hpp"
#include "troupe/data/detail/jinja/value.hpp"

namespace troupe::detail {

/// The sources of quotes.
struct QuoteSource {
  static constexpr std::size_t tools = 0;
  static constexpr std::size_t message(std::size_t index) { return 2 * index + 1; }
  static constexpr std::size_t calls(std::size_t index) { return 2 * index + 2; }
  static constexpr bool is_within(std::size_t source, std::size_t index) {
    return source == message(index) || source == calls(index);
  }
};

struct TemplateInput {
  std::vector<jinja::Value> messages;  ///< Dicts, each marked with its index.
  jinja::Value tools;                  ///< None if there are none.
};

/// Gives the forms that mean the same one spelling, which templates expect: a call's arguments are an object, a missing
/// content is "", and no other key is null. A content in parts is joined.
TemplateInput template_input(const Conversation& conversation);

}  // namespace troupe::detail
