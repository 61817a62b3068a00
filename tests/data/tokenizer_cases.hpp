#pragma once

#include <map>
#include <string>

#include "troupe/data/tokenizer.hpp"

namespace troupe::test {

/// One of those that tests/reference/tokenizer_cases.py makes.
data::Tokenizer small_tokenizer(const std::string& name);

/// The files of a tokenizer in a family's form, such as "Llama 2", by name. See tests/reference/tokenizer_forms.py.
std::map<std::string, std::string> files_of_form(const std::string& name);

data::Tokenizer tokenizer_of_form(const std::string& name);

/// The files of an encoder's tokenizer, such as "BERT", by name. See tests/reference/tokenizer_encoders.py.
std::map<std::string, std::string> files_of_encoder(const std::string& name);

/// What a TextStream makes of the tokens.
std::string streamed(const data::Tokenizer& tokenizer, const std::vector<std::int32_t>& tokens,
                     const std::vector<std::int32_t>& prompt = {});

/// Each character of the planes in use, beside a letter, a digit and a sign.
std::string every_character();

}  // namespace troupe::test
