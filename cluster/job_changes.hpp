#pragma once

// What may differ between the job that has made a run's state and the job that goes on with it.

#include "run/run_folder.hpp"
#include "troupe/core/config.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::cluster {

/// Keys with their values, as TOML spells them.
using Entries = std::map<std::string, std::string>;

/// What a resume is checked against: the job's keys that may not change, its data and its model.
run::RunRecord record_of(const Config& config, const Outline& outline);

/// The value in `before` of each key that has another `now`. That of a new key is empty.
Entries earlier_values(const Entries& now, const Entries& before);

/// As in "model.hidden is [64], and was [128]", for the first few of those keys.
std::string describe_changes(const Entries& now, const Entries& earlier);

/// Whether a run that goes on in a new folder may have another value, though a resumed one may not. These keys say how
/// the state is trained, and not what it means or which samples come next.
bool may_change_in_branch(std::string_view key);

/// As in "other data: its fingerprint is ...". Nothing if the run of `before` can be resumed as that of `now`.
std::optional<std::string> mismatch(const run::RunRecord& now, const run::RunRecord& before);

}  // namespace troupe::cluster
