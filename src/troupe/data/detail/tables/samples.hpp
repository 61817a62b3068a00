#pragma once

// The rows of a table as samples, by a schema. Making them throws an InputError with all faults of the table.

#include "troupe/data/detail/tables/schema.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {

data::Signature signature_of(const Schema& schema);

/// A message says that an unknown label "is not a class of" `source_of_classes`.
std::shared_ptr<const data::Dataset> labelled_samples(const Numbers& numbers, const Schema& schema,
                                                      std::string_view source_of_classes = "the training data");

std::shared_ptr<const data::Dataset> unlabelled_samples(const Numbers& numbers, const Schema& schema);

}  // namespace troupe::detail::csv
