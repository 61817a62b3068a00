#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>

#include "troupe/data/dataset.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::data {

/// The target of a place that is only padding. Losses and metrics leave it out.
constexpr std::int32_t padding_target = -100;

struct TextOptions {
  /// A file of text, JSON Lines or a JSON array, gzipped or not; a Parquet file; or a folder of such. Each text file,
  /// each record of JSON and each row is a document.
  std::filesystem::path path;
  std::int64_t context = 0;
  /// What to evaluate on: nothing, this fraction of the tokens in whole documents (the end of a single one), or other
  /// text, which is then not trained on.
  std::variant<std::monostate, double, std::filesystem::path> valid;
  Tokenizer tokenizer;
  /// The field of JSON or the column that holds the text, if not "text".
  std::optional<std::string> field;
  /// Tokens from one training sample to the next. By default an epoch predicts each token once, in windows that begin
  /// at a new offset each time.
  std::optional<std::int64_t> stride;
  /// Of files that are not Unicode, such as "windows-1250". By default their bytes decide.
  std::string encoding;
};

/// Documents as one run of tokens, with the end-of-text token or else two line feeds between them. The tokens are kept
/// in a cache on disk and mapped, so the text may be larger than memory.
///
/// An input is i32[context] tokens, and its target the next token at each place. Validation samples follow one another
/// and predict each token once (but for a text's first, which follows nothing). The last sample may be padded.
Splits text(const TextOptions& options);

}  // namespace troupe::data
