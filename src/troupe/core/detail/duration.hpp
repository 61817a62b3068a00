#pragma once

#include <chrono>

#include "troupe/core/config.hpp"

namespace troupe::detail {

constexpr std::string_view a_duration = R"(a time from "1ms" to "365d", such as "250ms", "5s", "5min" or "2h")";

std::chrono::milliseconds read_duration(const Config& config, std::string_view key, std::chrono::milliseconds fallback,
                                        std::string_view expected = a_duration);

}  // namespace troupe::detail
