#pragma once

// What happens to a message's data at the two ends of a link.

#include <span>

#include "collective/tcp/schedule.hpp"

namespace troupe::collective::tcp {

void perform(const LocalStep& local_step);

/// How many bytes the data takes on its way.
inline std::size_t wire_size(const Message& message) { return message.data.size() / (message.rounded ? 2 : 1); }

/// Fills `wire` with the bytes that travel, from number `offset` on. Data that travels rounded is rounded in its own
/// place too, so that sender and receiver end with the same.
void pack(const Message& message, std::size_t offset, std::span<std::byte> wire);

/// Puts the bytes that have travelled, from number `offset` on, in their place, or adds them to it.
void unpack(const Message& message, std::size_t offset, std::span<const std::byte> wire);

}  // namespace troupe::collective::tcp
