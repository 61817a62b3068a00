#pragma once

#include "troupe/data/detail/tokenizer/steps.hpp"

namespace troupe::detail::tokenizing {

/// To "NFC", "NFD", "NFKC" or "NFKD". As in `tokenizers`, characters that are later than Unicode 9 stay as they are.
Step normal_form(std::string_view name);

}  // namespace troupe::detail::tokenizing
