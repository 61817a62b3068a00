#pragma once

#include <map>
#include <string>

namespace troupe::monitoring {

/// The flops a second of these GPUs together, in dense bf16 by their datasheets; 0 unless each is a known one. They are
/// given as their driver's names, by identity.
double peak_flops(const std::map<std::string, std::string>& devices);

}  // namespace troupe::monitoring
