#pragma once

#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// What a job's model has learnt before. It knows its inputs only by their place, so it goes on with those columns,
/// statistics, categories and words.
struct Start {
  const Schema* schema = nullptr;
  std::string head = "head";  ///< The name of the model's last layer.
  bool has_new_head = false;  ///< If so, the label is learnt anew.

  /// Set for a model with a tokenizer of its own, which takes any columns of text. Unless the options name a context,
  /// this one is the most that the model takes.
  std::optional<TextColumn> text;
};

/// `data::csv`, perhaps for a model that is trained further.
data::Splits read_splits(const data::CsvOptions& options, const Start& start = {});

}  // namespace troupe::detail::csv
