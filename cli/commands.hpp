#pragma once

// The commands that start no job. They print their answers, and throw an InputError if they have none.

#include <filesystem>
#include <string>
#include <vector>

#include "run/run_folder.hpp"

namespace troupe::cli {

void show_devices();
void show_status(const std::filesystem::path& run, bool as_json);

/// As status.json has it, or "interrupted" if its coordinator is gone.
run::Status read_status(const run::RunFolder& folder);

struct CompareOptions {
  std::vector<std::filesystem::path> runs;
  bool json = false;
  std::filesystem::path html;  ///< Where to write a page with their curves, unless empty.
};

void compare(const CompareOptions& options);

/// Returns once the job has saved and ended. Throws an Error if it has ended without saving.
void stop(const std::filesystem::path& run);

std::vector<std::string> init_kinds();
void init(const std::string& kind, const std::filesystem::path& file);

}  // namespace troupe::cli
