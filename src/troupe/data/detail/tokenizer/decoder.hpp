#pragma once

#include <functional>
#include <string>
#include <vector>

#include "troupe/core/detail/json.hpp"

namespace troupe::detail::tokenizing {

/// Takes a token's name a step towards its bytes. It sees one token at a time, so that text can be streamed.
using DecoderStep = std::function<void(std::string& token, bool is_first)>;

std::vector<DecoderStep> read_decoder(const Json& stage, bool is_byte_level);

}  // namespace troupe::detail::tokenizing
