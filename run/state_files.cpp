#include "run/state_files.hpp"

#include <cstdint>
#include <cstring>

#include "troupe/core/error.hpp"

namespace troupe::run {

Bytes pack(const ParcelFiles& files) {
  const std::uint64_t model_size = files.model.size();
  Bytes parcel;
  parcel.reserve(sizeof model_size + model_size + files.optimizer.size());
  parcel.resize(sizeof model_size);
  std::memcpy(parcel.data(), &model_size, sizeof model_size);
  for (const ByteView file : {files.model, files.optimizer}) parcel.insert(parcel.end(), file.begin(), file.end());
  return parcel;
}

ParcelFiles files_of(ByteView parcel) {
  std::uint64_t model_size = 0;
  if (parcel.size() >= sizeof model_size) {
    std::memcpy(&model_size, parcel.data(), sizeof model_size);
    const ByteView files = parcel.subspan(sizeof model_size);
    if (model_size <= files.size()) return {files.first(model_size), files.subspan(model_size)};
  }
  throw Error("a replica's state arrived cut off");
}

}  // namespace troupe::run
