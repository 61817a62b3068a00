#include "backends/cuda/check.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "troupe/core/error.hpp"

namespace troupe::cuda {

void fail(std::string_view library, std::string_view message, std::source_location where) {
  throw Error(fmt::format("{} failed: {} (at {}:{})", library, message,
                          std::filesystem::path(where.file_name()).filename().string(), where.line()));
}

}  // namespace troupe::cuda
