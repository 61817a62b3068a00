#pragma once

// The texts of a micro-batch share rows, so that none is padded to the longest.

#include "troupe/models/bert.hpp"
#include "troupe/train/detail/packing.hpp"

namespace troupe::detail {

/// For samples that are a `data::EncodedText` with this many places.
BatchPacking text_packing(std::int64_t context);

/// What that packing has made of so many texts.
models::Texts packed_texts(const Tensor& inputs, std::int64_t count);

}  // namespace troupe::detail
