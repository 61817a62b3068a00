#pragma once

// The bytes of the messages in frames.capnp.

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collective/tcp/schedule.hpp"

namespace troupe::collective::tcp {

/// Messages are whole words, and the first word of a hello tells how many follow.
constexpr std::size_t word_bytes = 8;
constexpr std::size_t longest_ticket = 512;

/// Where a process of the same machine finds memory that is offered. All zeros for none.
struct Offer {
  int pid = 0;
  int descriptor = 0;
  std::uint64_t nonce = 0;  ///< A part of its name.
};

struct Hello {
  std::string ticket;
  int sender = 0;
  int receiver = 0;
  Offer offer;
};

std::vector<std::byte> encode_hello(const Hello& hello);

/// The size of the hello that begins with this word, or nothing if no hello does.
std::optional<std::size_t> hello_size(std::span<const std::byte, word_bytes> first_word);

std::optional<Hello> decode_hello(std::span<const std::byte> bytes);

/// All of a frame that comes before its data, which is followed by zeros up to a whole word.
/// A receiver knows which head is due, so it compares instead of parsing, and no size from a peer is ever used.
using FrameHead = std::array<std::byte, 8 * word_bytes>;

FrameHead frame_head(Operation operation, const Message& message);

/// As in "an all-reduce of 4096 bytes".
std::string describe(const FrameHead& head);

}  // namespace troupe::collective::tcp
