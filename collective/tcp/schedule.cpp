#include "collective/tcp/schedule.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "collective/parts.hpp"

namespace troupe::collective::tcp {
namespace {

using Action = Message::Action;

/// Lists `whole` in pieces, and returns the number of the first. Piece i waits for message `whole.after + i * stride`.
std::size_t append(Schedule& schedule, const Message& whole, std::size_t stride = 1) {
  const std::size_t first = schedule.messages.size();
  for (std::size_t i = 0; i * largest_message < whole.data.size(); ++i) {
    const auto rest = whole.data.subspan(i * largest_message);
    Message& piece = schedule.messages.emplace_back(whole);
    piece.data = rest.first(std::min(rest.size(), largest_message));
    if (piece.after) *piece.after += i * stride;
  }
  return first;
}

/// A rank that makes a sum for all sends it, which rounds its own copy too: so all end with the same bytes.
Schedule with_rounding(Schedule schedule, bool rounded) {
  for (Message& message : schedule.messages) message.rounded = rounded;
  return schedule;
}

/// In each turn a rank passes to its right the part that it got from its left in the turn before. The first size - 1
/// turns add, which leaves rank r with the sum of part r; the next size - 1 hand the sums round.
void ring(Schedule& schedule, Seat seat, std::span<float> data, std::span<const Range> parts, Range turns) {
  const auto part = [&](std::int64_t places) {
    return std::as_writable_bytes(part_of(data, parts[seat.to_the_left(places)]));
  };
  std::optional<std::size_t> received;
  for (std::int64_t turn = turns.begin; turn < turns.end; ++turn) {
    append(schedule, {Action::send, seat.right(), part(turn + 1), data.size_bytes(), received});
    const Action action = turn < seat.size() - 1 ? Action::receive_and_add : Action::receive;
    received = append(schedule, {action, seat.to_the_left(1), part(turn + 2), data.size_bytes()});
  }
}

/// The shared buffers go round twice and are then home again: in the first round each rank adds its part, and in the
/// second it takes the sum.
void pass_shared_buffers(Schedule& schedule, Seat seat, std::span<float> data, std::span<const Range> parts) {
  const std::size_t capacity = seat.shared_buffers.memory.size() / seat.size();
  std::optional<std::size_t> received;
  if (!schedule.messages.empty()) received = schedule.messages.size() - 1;
  for (int turn = 0; turn < 2 * seat.size(); ++turn) {
    const int home = seat.to_the_left(turn);
    const std::span<float> part = part_of(data, parts[home]);
    const std::span<float> buffer = seat.shared_buffers.memory.subspan(home * capacity, part.size());
    const LocalStep local_step = turn < seat.size() ? LocalStep{buffer, part, turn > 0} : LocalStep{part, buffer};
    append(schedule,
           {Action::send, seat.right(), seat.shared_buffers.token, data.size_bytes(), received, false, local_step});
    received = append(schedule, {Action::receive, seat.to_the_left(1), seat.shared_buffers.token, data.size_bytes()});
  }
}

/// An all-reduce by exchanges between places that differ in one bit. Places beyond a power of two hand their data to a
/// deputy first, and get the result from it.
class Butterfly {
 public:
  Butterfly(Seat seat, std::span<float> data)
      : seat_(seat), data_(data), core_(static_cast<int>(std::bit_floor(seat.ring.size()))) {}

  Schedule plan() && {
    const int place = seat_.place;
    if (place >= core_) {
      next(Action::send, place - core_, data_);
      next(Action::receive, place - core_, data_);
      return std::move(schedule_);
    }
    const bool is_deputy = place + core_ < seat_.size();
    if (is_deputy) next(Action::receive_and_add, place + core_, data_);
    data_.size_bytes() <= small_data ? swap_wholes() : swap_halves(data_, 1);
    if (is_deputy) next(Action::send, place + core_, data_);
    return std::move(schedule_);
  }

 private:
  /// Lists a message that waits for the last one that `next` listed.
  void beside(Action action, int place, std::span<float> part) {
    append(schedule_, {action, seat_.ring[place], std::as_writable_bytes(part), data_.size_bytes(), last_}, 0);
  }

  void next(Action action, int place, std::span<float> part) {
    beside(action, place, part);
    if (!part.empty()) last_ = schedule_.messages.size() - 1;
  }

  /// Pairs swap and add their sums, which gives both the same bits.
  void swap_wholes() {
    for (int bit = 1; bit < core_; bit *= 2) {
      next(Action::send, seat_.place ^ bit, data_);
      next(Action::receive_and_add, seat_.place ^ bit, data_);
    }
  }

  /// Each of a pair finishes one half with its other partners. Neighbours come first, so most bytes stay on their host.
  void swap_halves(std::span<float> part, int bit) {
    if (bit == core_) return;
    std::span<float> kept = part.first(part.size() / 2);
    std::span<float> given = part.subspan(kept.size());
    if ((seat_.place & bit) != 0) std::swap(kept, given);
    const int partner = seat_.place ^ bit;
    beside(Action::send, partner, given);
    next(Action::receive_and_add, partner, kept);
    swap_halves(kept, 2 * bit);
    beside(Action::send, partner, kept);
    next(Action::receive, partner, given);
  }

  Seat seat_;
  std::span<float> data_;
  int core_;
  Schedule schedule_{Operation::all_reduce};
  std::optional<std::size_t> last_;
};

}  // namespace

std::size_t SharedBuffers::bytes_for(int group_size) { return std::size_t{64 << 10} * group_size; }

std::vector<int> ring_by_host(std::span<const std::string> addresses) {
  std::vector<int> ranks(addresses.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair(host_of(addresses[rank]), rank); });
  return ranks;
}

AddressExchange plan_address_exchange(int rank, int size, std::span<std::byte> cards) {
  // The ranks below one follow it, up to its lowest set bit.
  const auto end_of = [&](int top) { return top == 0 ? size : std::min(size, top + (top & -top)); };
  const auto cards_from = [&, card = cards.size() / size](int top) {
    return cards.subspan(top * card, (end_of(top) - top) * card);
  };
  AddressExchange schedules;
  schedules.fill({Operation::address_exchange});
  auto& [gather, swap, spread] = schedules;
  for (int child = rank + 1; child < end_of(rank); child = end_of(child)) {
    append(gather, {Action::receive, child, cards_from(child), cards.size()});
    append(spread, {Action::send, child, cards, cards.size()});
  }
  if (rank != 0) {
    append(swap, {Action::send, parent_of(rank), cards_from(rank), cards.size()});
    append(swap, {Action::receive, parent_of(rank), cards, cards.size()});
  }
  return schedules;
}

Schedule plan_all_reduce(Seat seat, std::span<float> data, bool rounded) {
  if (data.size_bytes() <= small_data) return Butterfly(seat, data).plan();
  const bool in_shared_buffers = !rounded && !seat.shared_buffers.memory.empty();
  // A ring's turns are too many for small parts. But deputies move all the data twice more.
  const std::size_t smallest_part = std::has_single_bit(seat.ring.size()) && !in_shared_buffers ? 256 << 10 : 32 << 10;
  if (data.size_bytes() < seat.size() * smallest_part) return with_rounding(Butterfly(seat, data).plan(), rounded);

  constexpr std::int64_t cache_line = 64 / sizeof(float);
  // A stretch at a time, so that a sum comes back while its place is still in the cache. But a network needs two pieces
  // on their way to stay busy.
  const std::size_t largest_part = seat.one_host ? largest_message / 2 : 2 * largest_message;
  const auto stretch = static_cast<std::int64_t>(in_shared_buffers ? seat.shared_buffers.memory.size()
                                                                   : seat.size() * largest_part / sizeof(float));
  Schedule schedule{Operation::all_reduce};
  for (std::int64_t begin = 0; begin < std::ssize(data); begin += stretch) {
    auto parts = even_parts(std::min(stretch, std::ssize(data) - begin), seat.size(), cache_line);
    for (Range& part : parts) part = {begin + part.begin, begin + part.end};
    in_shared_buffers ? pass_shared_buffers(schedule, seat, data, parts)
                      : ring(schedule, seat, data, parts, {0, std::int64_t{2} * (seat.size() - 1)});
  }
  return with_rounding(std::move(schedule), rounded);
}

Schedule plan_reduce_scatter(Seat seat, std::span<float> data, std::span<const Range> parts, bool rounded) {
  Schedule schedule{Operation::reduce_scatter};
  ring(schedule, seat, data, parts, {0, seat.size() - 1});
  return with_rounding(std::move(schedule), rounded);
}

Schedule plan_all_gather(Seat seat, std::span<float> data, std::span<const Range> parts) {
  Schedule schedule{Operation::all_gather};
  ring(schedule, seat, data, parts, {seat.size() - 1, std::int64_t{2} * (seat.size() - 1)});
  return schedule;
}

Schedule plan_all_to_all(std::span<const Communicator::Transfer> sends,
                         std::span<const Communicator::Transfer> receives) {
  Schedule schedule{Operation::all_to_all};
  for (const auto& [peer, data] : sends) {
    append(schedule, {Action::send, peer, std::as_writable_bytes(data), data.size_bytes()});
  }
  for (const auto& [peer, data] : receives) {
    append(schedule, {Action::receive, peer, std::as_writable_bytes(data), data.size_bytes()});
  }
  return schedule;
}

/// Along the ring: with the pieces in a pipeline, many ranks take hardly longer than two.
Schedule plan_broadcast(Seat seat, std::span<std::byte> data, int root) {
  Schedule schedule{Operation::broadcast};
  std::optional<std::size_t> received;
  if (seat.ring[seat.place] != root)
    received = append(schedule, {Action::receive, seat.to_the_left(1), data, data.size()});
  if (seat.right() != root) append(schedule, {Action::send, seat.right(), data, data.size(), received});
  return schedule;
}

}  // namespace troupe::collective::tcp
