#pragma once

// For BERT, RoBERTa and XLM-RoBERTa, transformers takes little but the vocabulary from a tokenizer.json. The stages
// come from its class for the family, with the settings of tokenizer_config.json.

#include "troupe/data/detail/tokenizer/configured_tokens.hpp"

namespace troupe::detail {

/// Makes a tokenizer.json say on its own what transformers makes of it and the files beside it. Returns whether it may
/// have changed. A fault in the settings is an InputError that begins with `origin`.
bool apply_settings(Json& root, const SettingsFiles& files, std::string_view origin);

/// "WordPiece", "BPE" or "Unigram" if the files name one of those classes, or a family that has one; else empty.
std::string_view model_of_class(const SettingsFiles& files);

}  // namespace troupe::detail
