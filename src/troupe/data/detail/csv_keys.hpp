#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/csv.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// Reads the keys of the data kind `csv`, but for `data.kind` itself, and then the data. It takes `data.text` if and
/// only if `defaults` has a context.
data::Splits read_csv(const Config& config, data::CsvOptions defaults = {});

/// The inverse of `to_json` for the kind "csv". A damaged or later format is an InputError that begins with `origin`.
std::shared_ptr<const data::Preparation> csv_preparation(std::string_view json, std::string_view origin);

}  // namespace troupe::detail
