#include "troupe/data/detail/run_link.hpp"

#include <fmt/format.h>

#include <array>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view mark_name = "troupe_run.txt";

/// Empty if the folder is no run.
std::string key_of_run(const fs::path& run) {
  if (std::error_code absent; !fs::exists(run / "run.json", absent)) return {};
  return fmt::format("{:016x}", derive(0, member(read_json(run / "run.json", 16 << 20), "id").dump()));
}

/// Empty if the folder has no mark.
std::string key_in_mark(const fs::path& folder) {
  if (std::error_code absent; !fs::exists(folder / mark_name, absent)) return {};
  const std::string text = read_file(folder / mark_name, 1 << 10);
  return text.substr(0, text.find_first_not_of("0123456789abcdef"));
}

fs::path link_of(const std::string& key) { return cache_home() / "troupe" / "runs" / key; }

}  // namespace

void link_to_run(const fs::path& from, const fs::path& to) {
  std::string key = key_of_run(from);
  if (key.empty()) {
    key = key_in_mark(from);
  } else if (std::error_code gone; !fs::exists(link_of(key) / "run.json", gone) || key_of_run(link_of(key)) != key) {
    std::error_code without_a_cache;  // The export is whole all the same.
    fs::create_directories(link_of(key).parent_path(), without_a_cache);
    fs::remove(link_of(key), without_a_cache);
    fs::create_directory_symlink(fs::canonical(from), link_of(key), without_a_cache);
  }
  if (key.empty()) return;
  const std::string line = key + "\n";
  replace_file(to / mark_name, std::array{std::as_bytes(std::span(line))});
}

fs::path linked_run(const fs::path& folder) {
  const std::string key = key_in_mark(folder);
  if (key.empty()) return {};
  std::error_code gone;
  const fs::path run = fs::canonical(link_of(key), gone);
  return !gone && key_of_run(run) == key ? run : fs::path();
}

}  // namespace troupe::detail
