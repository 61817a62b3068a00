#pragma once

// The rows of a table as samples, by a schema.

#include "troupe/data/detail/tables/inputs.hpp"
#include "troupe/data/detail/tables/targets.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {

data::Signature signature_of(const Schema& schema);

std::shared_ptr<const data::Dataset> make_samples(const Schema& schema, std::unique_ptr<const Inputs> inputs,
                                                  Targets targets, std::vector<std::string> notes);

/// With the notes on all three. Throws an InputError with all faults that have been reported to the table.
std::shared_ptr<const data::Dataset> labelled_samples(const Table& table, const Schema& schema,
                                                      std::unique_ptr<const Inputs> inputs, Targets targets);

}  // namespace troupe::detail::csv
