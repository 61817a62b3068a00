#pragma once

#include <string>

namespace troupe::cluster {

/// Tells this program from any other build: a digest of its executable and of Troupe's library.
std::string build_name();

}  // namespace troupe::cluster
