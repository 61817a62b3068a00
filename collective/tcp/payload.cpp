#include "collective/tcp/payload.hpp"

#include <algorithm>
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

void copy(std::byte* into, const std::byte* from, std::size_t count) { std::memcpy(into, from, count); }

void add(float* __restrict into, const float* __restrict from, std::size_t count) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) into[i] += from[i];
}

/// In their own place too.
void round_to(Bf16* __restrict into, float* __restrict from, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    into[i] = narrow(from[i]);
    from[i] = widen(into[i]);
  }
}

void copy_halves(float* __restrict into, const Bf16* __restrict from, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) into[i] = widen(from[i]);
}

void add_halves(float* __restrict into, const Bf16* __restrict from, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) into[i] += widen(from[i]);
}

/// Calls one of those for a cache line at a time, and fetches the lines ahead: one that another core holds takes long
/// to come, and by itself a processor asks for too few at once.
template <auto Work, class T, class Source>
void by_lines(std::span<T> into, std::span<Source> from) {
  constexpr std::size_t bytes_ahead = 2048;
  constexpr std::size_t line = 64 / std::max(sizeof(T), sizeof(Source));
  std::size_t done = 0;
  for (; done + line <= into.size(); done += line) {
    __builtin_prefetch(from.data() + done + (bytes_ahead / sizeof(Source)), /*for writing*/ 0, /*into L2*/ 2);
    __builtin_prefetch(into.data() + done + (bytes_ahead / sizeof(T)), /*for writing*/ 1);
    Work(into.data() + done, from.data() + done, line);
  }
  if (done < into.size()) Work(into.data() + done, from.data() + done, into.size() - done);
}

template <class T, class Byte>
std::span<T> view_as(std::span<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace

void perform(const LocalStep& local_step) {
  if (local_step.adds) return by_lines<add>(local_step.into, local_step.from);
  by_lines<copy>(std::as_writable_bytes(local_step.into), std::as_bytes(local_step.from));
}

void pack(const Message& message, std::size_t offset, std::span<std::byte> wire) {
  if (!message.rounded) return by_lines<copy>(wire, message.data.subspan(offset));
  const auto floats = view_as<float>(message.data.subspan(2 * offset, 2 * wire.size()));
  by_lines<round_to>(view_as<Bf16>(wire), floats);
}

void unpack(const Message& message, std::size_t offset, std::span<const std::byte> wire) {
  const bool adds = message.action == Message::Action::receive_and_add;
  if (!message.rounded) {
    const auto place = message.data.subspan(offset, wire.size());
    if (adds) return by_lines<add>(view_as<float>(place), view_as<const float>(wire));
    return void(std::memcpy(place.data(), wire.data(), wire.size()));
  }
  const auto floats = view_as<float>(message.data.subspan(2 * offset, 2 * wire.size()));
  const auto halves = view_as<const Bf16>(wire);
  if (adds) return by_lines<add_halves>(floats, halves);
  by_lines<copy_halves>(floats, halves);
}

}  // namespace troupe::collective::tcp
