#pragma once

#include "troupe/libtorch.hpp"

namespace troupe::libtorch::detail {

/// An output as Troupe's metrics take it. The argmax of the logits is taken where they are.
troupe::Output on_host(const Output& output, bool with_logits);

}  // namespace troupe::libtorch::detail
