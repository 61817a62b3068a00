#pragma once

#include <string>

namespace troupe::actors {

/// The answer to an HTTP GET.
struct Page {
  std::string content_type;
  std::string body;
  bool healthy = true;  ///< If not, its status is 503.
};

}  // namespace troupe::actors
