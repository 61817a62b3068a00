#pragma once

// Holding samples out from a model that an earlier run has trained, perhaps on those very samples.

#include <filesystem>
#include <functional>

#include "troupe/core/config.hpp"
#include "troupe/data/dataset.hpp"

namespace troupe::detail {

/// Reads the data that a job describes.
using DataReader = std::function<data::Splits(const Config& job)>;

/// The learnt.bin of a job's run: digests of what it trains on, and of what the runs before it have.
std::string record_of_learnt(const Config& config, const data::Dataset& train);

/// `read(config)` for a job whose model comes from the folder `run`, which is empty if it comes from no run. A fraction
/// in `data.valid` of that run's data is held out as it was then. Throws an InputError if that run, one before it or
/// that of an export has trained on held-out samples, or if a fraction's data has changed in place, so that nothing
/// tells which those are.
data::Splits read_after_run(const std::filesystem::path& run, const Config& config, const DataReader& read);

}  // namespace troupe::detail
