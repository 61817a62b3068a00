#pragma once

// The collective algorithms, as pure functions that list what one rank sends and receives.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective::tcp {

/// Data travels in pieces of at most this many bytes, so that a rank passes one on while the next arrives, and adds it
/// while it is still in the cache.
constexpr std::size_t largest_message = 256 << 10;

enum class Operation : std::uint8_t { all_reduce, reduce_scatter, all_gather, all_to_all, broadcast };

struct Message {
  enum class Action : std::uint8_t { send, receive, receive_and_add };

  Action action = Action::send;
  int peer = 0;
  std::span<std::byte> data;         ///< Never empty.
  std::size_t extent = 0;            ///< The size of the whole that this is a piece of, on which both ends must agree.
  std::optional<std::size_t> after;  ///< An earlier message that must be done before `data` is touched.
};

/// On each link, messages go each way in the order of this list. At most one message waits for any other.
struct Schedule {
  Operation operation = Operation::all_reduce;
  std::vector<Message> messages;
};

/// A rank and the size of its group.
struct Seat {
  int rank = 0;
  int size = 1;
};

/// Small data in about log2(size) exchanges; large data round a ring, on which a rank sends under twice the data.
Schedule plan_all_reduce(Seat seat, std::span<float> data);

Schedule plan_reduce_scatter(Seat seat, std::span<float> data, std::span<const Range> parts);
Schedule plan_all_gather(Seat seat, std::span<float> data, std::span<const Range> parts);
Schedule plan_all_to_all(std::span<const Communicator::Transfer> sends,
                         std::span<const Communicator::Transfer> receives);
Schedule plan_broadcast(Seat seat, std::span<std::byte> data, int root);

}  // namespace troupe::collective::tcp
