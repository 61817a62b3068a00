#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/csv.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Reads the keys of the data kind `csv`, except `data.kind` itself, and then the data. `first` is the preparation of
/// `model.from`, which is kept; or null.
data::Splits read_csv(const Config& config, const data::Preparation* first = nullptr);

/// How a published encoder reads text.
struct PublishedText {
  data::Tokenizer tokenizer;
  std::int64_t longest = 0;  ///< The most tokens that it takes.
  std::string head;          ///< The name of its last layer.
};

/// The same for a column of text. Its words are learnt, with `model.context` and `model.vocab`; or with `published`, an
/// input is a `data::EncodedText`.
data::Splits read_csv_texts(const Config& config, const data::Preparation* first = nullptr,
                            const PublishedText* published = nullptr);

/// The inverse of `to_json` for the kind "csv". A damaged or later format is an InputError that begins with `origin`.
std::shared_ptr<const data::Preparation> csv_preparation(std::string_view json, std::string_view origin);

}  // namespace troupe::detail
