#include "collective/tcp/schedule.hpp"

#include <algorithm>
#include <bit>

#include "collective/parts.hpp"

namespace troupe::collective::tcp {
namespace {

using Action = Message::Action;

/// Up to here, fewer exchanges count for more than fewer bytes.
constexpr std::size_t small_data = 64 << 10;
static_assert(small_data <= largest_message);

/// Lists `whole` in pieces, and returns the number of the first. Piece i waits for message `whole.after + i`.
std::size_t append(Schedule& schedule, const Message& whole) {
  const std::size_t first = schedule.messages.size();
  for (std::size_t i = 0; i * largest_message < whole.data.size(); ++i) {
    const auto rest = whole.data.subspan(i * largest_message);
    Message& piece = schedule.messages.emplace_back(whole);
    piece.data = rest.first(std::min(rest.size(), largest_message));
    if (piece.after) *piece.after += i;
  }
  return first;
}

/// In each turn a rank passes to its right the part that it got from its left in the turn before. The first size - 1
/// turns add, which leaves rank r with the sum of part r; the next size - 1 hand the sums round.
void ring(Schedule& schedule, Seat seat, std::span<float> data, std::span<const Range> parts, Range turns) {
  const auto to_the_left = [&](std::int64_t places) {
    return static_cast<int>((seat.rank + seat.size - (places % seat.size)) % seat.size);
  };
  const auto part = [&](int number) { return std::as_writable_bytes(part_of(data, parts[number])); };
  std::optional<std::size_t> received;
  for (std::int64_t turn = turns.begin; turn < turns.end; ++turn) {
    append(schedule,
           {Action::send, (seat.rank + 1) % seat.size, part(to_the_left(turn + 1)), data.size_bytes(), received});
    const Action action = turn < seat.size - 1 ? Action::receive_and_add : Action::receive;
    received = append(schedule, {action, to_the_left(1), part(to_the_left(turn + 2)), data.size_bytes()});
  }
}

/// Recursive doubling: pairs swap and add their sums, which gives both the same bits. Ranks beyond a power of two hand
/// their data to a deputy first, and get the result from it.
Schedule doubling(Seat seat, std::span<std::byte> data) {
  Schedule schedule{Operation::all_reduce};
  std::optional<std::size_t> last;
  const auto next = [&](Action action, int peer) { last = append(schedule, {action, peer, data, data.size(), last}); };
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(seat.size)));
  if (seat.rank >= core) {
    next(Action::send, seat.rank - core);
    next(Action::receive, seat.rank - core);
    return schedule;
  }
  const bool is_deputy = seat.rank + core < seat.size;
  if (is_deputy) next(Action::receive_and_add, seat.rank + core);
  for (int bit = 1; bit < core; bit *= 2) {
    next(Action::send, seat.rank ^ bit);
    next(Action::receive_and_add, seat.rank ^ bit);
  }
  if (is_deputy) next(Action::send, seat.rank + core);
  return schedule;
}

}  // namespace

Schedule plan_all_reduce(Seat seat, std::span<float> data) {
  if (data.size_bytes() <= small_data) return doubling(seat, std::as_writable_bytes(data));
  constexpr std::int64_t cache_line = 64 / sizeof(float);
  // A stretch at a time, so that a sum comes back while its place is still in the cache.
  const std::int64_t stretch = seat.size * static_cast<std::int64_t>(2 * largest_message / sizeof(float));
  Schedule schedule{Operation::all_reduce};
  for (std::int64_t begin = 0; begin < std::ssize(data); begin += stretch) {
    auto parts = even_parts(std::min(stretch, std::ssize(data) - begin), seat.size, cache_line);
    for (Range& part : parts) part = {begin + part.begin, begin + part.end};
    ring(schedule, seat, data, parts, {0, std::int64_t{2} * (seat.size - 1)});
  }
  return schedule;
}

Schedule plan_reduce_scatter(Seat seat, std::span<float> data, std::span<const Range> parts) {
  Schedule schedule{Operation::reduce_scatter};
  ring(schedule, seat, data, parts, {0, seat.size - 1});
  return schedule;
}

Schedule plan_all_gather(Seat seat, std::span<float> data, std::span<const Range> parts) {
  Schedule schedule{Operation::all_gather};
  ring(schedule, seat, data, parts, {seat.size - 1, std::int64_t{2} * (seat.size - 1)});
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
  const int left = (seat.rank + seat.size - 1) % seat.size;
  const int right = (seat.rank + 1) % seat.size;
  std::optional<std::size_t> received;
  if (seat.rank != root) received = append(schedule, {Action::receive, left, data, data.size()});
  if (right != root) append(schedule, {Action::send, right, data, data.size(), received});
  return schedule;
}

}  // namespace troupe::collective::tcp
