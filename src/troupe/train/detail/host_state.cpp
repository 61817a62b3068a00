#include "troupe/train/detail/host_state.hpp"

#include <fmt/format.h>

#include <cstdlib>

namespace troupe::detail {
namespace {

std::size_t room_for(const TensorType& type) { return (type.bytes() + 63) / 64 * 64; }

}  // namespace

HostState::HostState(std::map<std::string, TensorType> types, Backend& backend, Device device)
    : types_(std::move(types)), backend_(backend), device_(device), bytes_(bytes_of(types_)) {
  clear();
}

std::size_t HostState::bytes_of(const std::map<std::string, TensorType>& types) {
  std::size_t bytes = 0;
  for (const auto& [name, type] : types) bytes += room_for(type);
  return bytes;
}

std::span<std::byte> HostState::operator[](const std::string& name) const {
  std::size_t offset = 0;
  for (auto each = types_.begin(); each != types_.find(name); ++each) offset += room_for(each->second);
  return all().subspan(offset, types_.at(name).bytes());
}

void HostState::clear() {
  copy_.reset();
  block_.reset();  // Two may not fit.
  ++version_;
  if (empty()) return;
  block_.reset(static_cast<std::byte*>(std::calloc(bytes_, 1)), std::free);
  if (!block_) throw Error(fmt::format("the host has no room for {} MiB of experience", bytes_ >> 20));
}

// A worker may pass on what it is still receiving, so a copy that is there must not be written again.
std::span<float> HostState::on_device() {
  if (device_.kind != Device::Kind::cpu && !copy_) {
    copy_ = backend_.allocate(bytes_);
    backend_.write(copy_.get(), all());
  }
  return {reinterpret_cast<float*>(copy_ ? copy_.get() : block_.get()), bytes_ / sizeof(float)};
}

void HostState::refresh() {
  if (copy_) backend_.read(all(), copy_.get());
  ++version_;
}

}  // namespace troupe::detail
