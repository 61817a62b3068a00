#include "collective/tcp/payload.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace troupe::collective::tcp {
namespace {

/// The upper half of a float.
using Bf16 = std::uint16_t;

/// To the nearest, and from a tie to the even one. A NaN stays one.
Bf16 narrow(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t nearest = bits + 0x7FFF + ((bits >> 16) & 1);
  return static_cast<Bf16>(((bits & 0x7FFF'FFFF) > 0x7F80'0000 ? bits | 0x40'0000 : nearest) >> 16);
}

float widen(Bf16 value) { return std::bit_cast<float>(std::uint32_t{value} << 16); }

/// Sets each `into[i]` to `value(i)`: in blocks of a fixed size in a local array, which compilers vectorise without a
/// check for overlap.
template <class T>
void generate(std::span<T> into, auto value) {
  std::array<T, 16> block;
  std::size_t done = 0;
  for (; done + block.size() <= into.size(); done += block.size()) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < block.size(); ++i) block[i] = value(done + i);
    std::memcpy(&into[done], block.data(), sizeof block);
  }
  for (; done < into.size(); ++done) into[done] = value(done);
}

template <class T, class Byte>
std::span<T> view_as(std::span<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace

void add_floats(std::span<float> into, std::span<const float> from) {
  generate(into, [=](std::size_t i) { return into[i] + from[i]; });
}

void pack(const Message& message, std::size_t offset, std::span<std::byte> wire) {
  if (!message.rounded) return void(std::memcpy(wire.data(), &message.data[offset], wire.size()));
  const auto floats = view_as<float>(message.data.subspan(2 * offset, 2 * wire.size()));
  const auto halves = view_as<Bf16>(wire);
  generate(halves, [=](std::size_t i) { return narrow(floats[i]); });
  generate(floats, [=](std::size_t i) { return widen(halves[i]); });
}

void unpack(const Message& message, std::size_t offset, std::span<const std::byte> wire) {
  const bool adds = message.action == Message::Action::receive_and_add;
  if (!message.rounded) {
    const auto place = message.data.subspan(offset, wire.size());
    if (adds) return add_floats(view_as<float>(place), view_as<const float>(wire));
    return void(std::memcpy(place.data(), wire.data(), wire.size()));
  }
  const auto floats = view_as<float>(message.data.subspan(2 * offset, 2 * wire.size()));
  const auto halves = view_as<const Bf16>(wire);
  if (adds) return generate(floats, [=](std::size_t i) { return floats[i] + widen(halves[i]); });
  generate(floats, [=](std::size_t i) { return widen(halves[i]); });
}

}  // namespace troupe::collective::tcp
