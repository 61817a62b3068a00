#pragma once

#include <cstdint>
#include <vector>

#include "troupe/core/detail/ordered_json.hpp"

namespace troupe::detail {

/// In OpenAI's form. A template writes tools and arguments as JSON with their keys in the file's order, so read them
/// with `parse_ordered_json`. Beware that braces around one JSON value make a list of it: name the fields.
struct Conversation {
  OrderedJson messages;  ///< A list of objects, each with a `role`.
  OrderedJson tools;     ///< A list, or null.
};

struct ChatTokens {
  std::vector<std::int32_t> tokens;
  std::vector<bool> trained;  ///< Whether each token is a target.
};

/// Which of the assistant's messages are trained on. One with `"weight": 0` never is.
enum class TrainedTurns { all, last };

}  // namespace troupe::detail
