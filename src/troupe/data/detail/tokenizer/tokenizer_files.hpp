#pragma once

#include <filesystem>
#include <string>

#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

/// A file of a tokenizer, in UTF-8.
std::string read_tokenizer_file(const std::filesystem::path& file);

/// For a folder without a tokenizer.json: the start of one, from BERT's vocab.txt or from RoBERTa's vocab.json and
/// merges.txt. `apply_settings` completes it. Any other folder is an InputError that says what to do.
Json tokenizer_of_older_files(const std::filesystem::path& folder);

}  // namespace troupe::detail
