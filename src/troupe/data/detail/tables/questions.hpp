#pragma once

// The rows of a later file, or its lines of text, as samples to predict for.

#include "troupe/data/detail/tables/schema.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {

data::Questions read_questions(const std::filesystem::path& path, const Schema& schema);

/// In parts of about a megabyte. The last has the notes on all of them.
void stream_questions(const std::filesystem::path& path, const Schema& schema, std::span<const std::string> keep,
                      const std::function<void(const data::Questions&)>& take);

}  // namespace troupe::detail::csv
