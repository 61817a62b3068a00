#pragma once

#include "run/bytes.hpp"

namespace troupe::run {

struct ParcelFiles {
  ByteView model;
  ByteView optimizer;
};

Bytes pack(const ParcelFiles& files);

/// Throws an Error if the parcel is malformed.
ParcelFiles files_of(ByteView parcel);

}  // namespace troupe::run
