#pragma once

// The collective algorithms, as pure functions that list what one rank sends and receives.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective::tcp {

/// Data travels in pieces of at most this many bytes, so that a rank passes one on while the next arrives, and adds it
/// while it is still in the cache.
constexpr std::size_t largest_message = 512 << 10;

/// Up to here, fewer exchanges count for more than fewer bytes.
constexpr std::size_t small_data = 64 << 10;
static_assert(small_data <= largest_message);

enum class Operation : std::uint8_t { all_reduce, reduce_scatter, all_gather, all_to_all, broadcast, address_exchange };

/// Work within one rank, on two sides of one size that do not overlap.
struct LocalStep {
  std::span<float> into;
  std::span<const float> from;
  bool adds = false;  ///< Else it copies.
};

struct Message {
  enum class Action : std::uint8_t { send, receive, receive_and_add };

  Action action = Action::send;
  int peer = 0;
  std::span<std::byte> data;         ///< Never empty.
  std::size_t extent = 0;            ///< The size of the whole that this is a piece of, on which both ends must agree.
  std::optional<std::size_t> after;  ///< An earlier message that must be done before `data` is touched.
  bool rounded = false;              ///< The floats travel as bf16.
  LocalStep local_step;              ///< Of a message to send: done when it is due, before it leaves.
};

/// On each link, messages go each way in the order of this list.
struct Schedule {
  Operation operation = Operation::all_reduce;
  std::vector<Message> messages;
};

/// Memory that a whole group shares, cut into a buffer for each rank. Only the rank that holds a buffer touches it, and
/// a message of one byte hands it on. So floats cross between cores once a turn, where a link makes them cross twice.
struct SharedBuffers {
  std::span<float> memory;     ///< Empty if the group has none.
  std::span<std::byte> token;  ///< The rank's own byte to send and receive.

  static std::size_t bytes_for(int group_size);
};

/// A rank's place in its group's ring.
struct Seat {
  int place = 0;
  std::span<const int> ring;  ///< The rank at each place.
  bool one_host = false;      ///< Whether all of them share it.
  SharedBuffers shared_buffers;

  int size() const { return static_cast<int>(ring.size()); }
  int to_the_left(std::int64_t places) const { return ring[(place + size() - (places % size())) % size()]; }
  int right() const { return ring[(place + 1) % size()]; }
};

/// The ranks in an order that has those of one host side by side, so that a ring enters and leaves each host once.
std::vector<int> ring_by_host(std::span<const std::string> addresses);

/// The host of "host:port".
inline std::string_view host_of(std::string_view address) { return address.substr(0, address.rfind(':')); }

/// Three schedules, after which each rank has all cards, of which it had its own. They travel up the tree of
/// `parent_of` and down again.
using AddressExchange = std::array<Schedule, 3>;
AddressExchange plan_address_exchange(int rank, int size, std::span<std::byte> cards);

/// Small data in about log2(size) exchanges, and never rounded; middling data in twice as many; large data round a
/// ring: on shared buffers if there are any and it is not rounded, and else over links, on which a rank sends under
/// twice the data.
Schedule plan_all_reduce(Seat seat, std::span<float> data, bool rounded);

Schedule plan_reduce_scatter(Seat seat, std::span<float> data, std::span<const Range> parts, bool rounded);
Schedule plan_all_gather(Seat seat, std::span<float> data, std::span<const Range> parts);
Schedule plan_all_to_all(std::span<const Communicator::Transfer> sends,
                         std::span<const Communicator::Transfer> receives);
Schedule plan_broadcast(Seat seat, std::span<std::byte> data, int root);

}  // namespace troupe::collective::tcp
