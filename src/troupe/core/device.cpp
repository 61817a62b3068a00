#include "troupe/core/device.hpp"

#include <fmt/format.h>

#include <charconv>

#include "troupe/core/error.hpp"

namespace troupe {

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    int index = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, fault] = std::from_chars(name.data() + prefix.size(), end, index);
    if (fault == std::errc() && stop == end && index >= 0) return cuda(index);
  }
  throw InputError(fmt::format("\"{}\" is not a device; expected cpu, cuda or cuda:N", name));
}

std::string to_string(const Device& device) {
  return device.kind == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

}  // namespace troupe
