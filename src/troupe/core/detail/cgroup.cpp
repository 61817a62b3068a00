#include "troupe/core/detail/cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// This process's cgroup, from lines of "hierarchy:controllers:path". Version 2 lists no controllers.
std::optional<fs::path> own_cgroup(const fs::path& root, const std::string& controller, bool version_2) {
  std::ifstream in(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string path;
  while (std::getline(in, hierarchy, ':') && std::getline(in, controllers, ':') && std::getline(in, path)) {
    if (version_2 ? controllers.empty() : lists(controllers, controller)) return path;
  }
  return {};
}

/// No limit is spelt "max" in version 2 and -1 in version 1.
std::optional<double> quota_of(const fs::path& cgroup, bool version_2) {
  double quota = 0;
  double period = 0;
  if (version_2) {
    std::ifstream(cgroup / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

/// No limit is spelt "max" in version 2, and in version 1 as a number beyond any machine.
std::optional<double> memory_of(const fs::path& cgroup, bool version_2) {
  double bytes = 0;
  std::ifstream(cgroup / (version_2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  return bytes > 0 && bytes < 0x1p60 ? std::optional(bytes) : std::nullopt;
}

/// mountinfo writes a space or a backslash as three octal digits, and systemd's names do hold backslashes.
fs::path unescaped(std::string text) {
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string::npos && at + 4 <= text.size(); ++at) {
    const int code = ((text[at + 1] - '0') * 64) + ((text[at + 2] - '0') * 8) + (text[at + 3] - '0');
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

std::optional<double> least_limit(const fs::path& root, const std::string& controller,
                                  std::optional<double> (*limit_of)(const fs::path&, bool)) {
  std::optional<double> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::string skipped;
    std::string mounted;  // The cgroup that the mount point shows: in a container, often the container's own.
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream fields(line);
    fields >> skipped >> skipped >> skipped >> mounted >> mount_point;
    while (fields && skipped != "-") fields >> skipped;
    fields >> type >> skipped >> options;
    const bool version_2 = type == "cgroup2";
    if (!version_2 && (type != "cgroup" || !lists(options, controller))) continue;
    const auto own = own_cgroup(root, controller, version_2);
    if (!own) continue;
    fs::path folder = root / unescaped(mount_point).relative_path();
    for (const fs::path& name : "." / own->lexically_relative(unescaped(mounted))) {
      if (name == "..") break;
      folder /= name;
      if (const auto limit = limit_of(folder, version_2)) least = std::min(*limit, least.value_or(*limit));
    }
  }
  return least;
}

}  // namespace

std::optional<double> cgroup_cpu_quota(const fs::path& root) { return least_limit(root, "cpu", quota_of); }

std::optional<std::size_t> cgroup_memory_limit(const fs::path& root) { return least_limit(root, "memory", memory_of); }

}  // namespace troupe::detail
