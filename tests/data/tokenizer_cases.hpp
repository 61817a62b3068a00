#pragma once

#include <string>

#include "troupe/data/tokenizer.hpp"

namespace troupe::test {

/// One of those that tests/reference/tokenizer_cases.py makes.
data::Tokenizer small_tokenizer(const std::string& name);

}  // namespace troupe::test
