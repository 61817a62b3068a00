#pragma once

// One table of the readers of outside bytes, for the mutation test and for libFuzzer.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "troupe/core/error.hpp"

namespace troupe::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;

  /// Uses what it has read, and checks what must hold of it. An InputError refuses the input; all else is a finding.
  void (*read)(std::string_view input);

  /// Inputs that it accepts.
  Seeds (*seeds)();

  bool accepts(std::string_view input) const {
    try {
      read(input);
      return true;
    } catch (const InputError&) {
      return false;
    }
  }
};

/// What users bring, and what Troupe's processes leave and send to each other.
std::span<const Target> file_targets();
std::span<const Target> template_targets();
std::span<const Target> cluster_targets();

inline std::vector<Target> targets() {
  std::vector<Target> all(file_targets().begin(), file_targets().end());
  all.insert(all.end(), template_targets().begin(), template_targets().end());
  all.insert(all.end(), cluster_targets().begin(), cluster_targets().end());
  return all;
}

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace troupe::fuzz
