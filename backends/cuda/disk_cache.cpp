#include "backends/cuda/disk_cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "troupe/core/detail/hash.hpp"

namespace troupe::cuda {
namespace {

std::filesystem::path file_for(const std::string& key) {
  const char* const cache = std::getenv("XDG_CACHE_HOME");
  const char* const home = std::getenv("HOME");
  if (cache == nullptr && home == nullptr) return {};
  const auto root = cache != nullptr ? std::filesystem::path(cache) : std::filesystem::path(home) / ".cache";
  return root / "troupe" / "kernels" / fmt::format("{:016x}", detail::derive(0, key));
}

/// An entry begins with this, so a damaged one, or another key's, is not believed.
std::string seal(const std::string& key, std::string_view value) {
  return fmt::format("{:016x}", detail::derive(detail::derive(1, key), value));
}

}  // namespace

std::optional<std::string> recall(const std::string& key) {
  std::stringstream content;
  content << std::ifstream(file_for(key), std::ios::binary).rdbuf();
  const std::string entry = content.str();
  constexpr std::size_t seal_size = 16;
  if (entry.size() < seal_size || !entry.starts_with(seal(key, entry.substr(seal_size)))) return std::nullopt;
  return entry.substr(seal_size);
}

void memorize(const std::string& key, const std::string& value) {
  const std::filesystem::path file = file_for(key);
  if (file.empty()) return;
  const auto partial = fmt::format("{}.{}", file.string(), gettid());
  std::error_code ignored;
  create_directories(file.parent_path(), ignored);
  std::ofstream(partial, std::ios::binary) << seal(key, value) << value;
  std::filesystem::rename(partial, file, ignored);
}

}  // namespace troupe::cuda
