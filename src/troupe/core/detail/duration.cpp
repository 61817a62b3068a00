#include "troupe/core/detail/duration.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

namespace troupe::detail {
namespace {

using Duration = std::chrono::milliseconds;

struct Unit {
  std::string_view name;
  std::int64_t milliseconds;
};
constexpr std::array<Unit, 5> units = {{{"d", 86'400'000}, {"h", 3'600'000}, {"min", 60'000}, {"s", 1000}, {"ms", 1}}};

std::optional<Duration> parse_duration(std::string_view text) {
  double count = 0;
  const auto [stop, fault] = std::from_chars(text.data(), text.data() + text.size(), count);
  text.remove_prefix(stop - text.data());
  if (text.starts_with(' ')) text.remove_prefix(1);
  for (const Unit& unit : units) {
    const double length = count * static_cast<double>(unit.milliseconds);
    if (fault == std::errc() && text == unit.name && length >= 1 && length <= 365.0 * units[0].milliseconds) {
      return Duration(std::llround(length));
    }
  }
  return {};
}

std::string spell(Duration duration) {
  const Unit* unit = units.data();
  while (duration.count() % unit->milliseconds != 0) ++unit;
  return fmt::format("{}{}", duration.count() / unit->milliseconds, unit->name);
}

}  // namespace

Duration read_duration(const Config& config, std::string_view key, Duration fallback, std::string_view expected) {
  config.require(!config.holds<double>(key), key, expected);
  const auto duration = parse_duration(config.get<std::string>(key, spell(fallback)));
  config.require(duration.has_value(), key, expected);
  return *duration;
}

}  // namespace troupe::detail
