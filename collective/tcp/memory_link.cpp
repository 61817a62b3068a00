#include "collective/tcp/memory_link.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>

#include "collective/tcp/payload.hpp"

namespace troupe::collective::tcp {
namespace {

/// A frame takes as many slots as its data needs, and each repeats the head.
struct Slot {
  FrameHead head;
  std::array<std::byte, 32 << 10> data;
};

constexpr int fewest_slots = 4;
static_assert(fewest_slots * sizeof Slot::data >= small_data, "two ranks may both send small data first");

/// What one end writes, each in a cache line of its own. It starts out as zeros.
struct End {
  alignas(128) std::atomic<std::uint64_t> sent;  ///< Slots, since the link was made.
  alignas(128) std::atomic<std::uint64_t> received;
  alignas(128) std::atomic<bool> awaits_room;  ///< The other end clears these two when it sounds the alarm.
  std::atomic<bool> awaits_data;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "a lock would not be shared between processes");

/// All atomics are sequentially consistent: of an end that goes to sleep and one that moves a slot, one sees the other.
class MemoryLink final : public Link {
 public:
  MemoryLink(detail::Descriptor socket, SharedMemory memory)
      : socket_(std::move(socket)), mapping_(std::move(memory.mapping)) {
    auto* const ends = reinterpret_cast<End*>(mapping_.get());
    auto* const slots = reinterpret_cast<Slot*>(ends + 2);
    const std::size_t count = (mapping_.get_deleter().bytes / 2 - sizeof(End)) / sizeof(Slot);
    const std::size_t side = memory.made_here ? 0 : 1;
    own_ = &ends[side];
    peer_ = &ends[1 - side];
    out_ = {{slots + (side * count), count}};
    in_ = {{slots + ((1 - side) * count), count}};
  }

  Progress send(const FrameHead& head, const Message& message) override {
    if (end_) throw Broken(*end_);
    const auto has_room = [&] { return out_.count - peer_->received < out_.slots.size(); };
    return out_.move(message, has_room, [&](Slot& slot, std::span<std::byte> wire) {
      slot.head = head;
      pack(message, out_.offset, wire);
      own_->sent = out_.count + 1;
      wake_if(peer_->awaits_data);
    });
  }

  Progress receive(const FrameHead& due, const Message& message, bool held) override {
    if (held) return Progress::held;
    const auto has_data = [&] { return in_.count != peer_->sent; };
    if (end_ && !has_data()) throw Broken(*end_);
    return in_.move(message, has_data, [&](const Slot& slot, std::span<const std::byte> wire) {
      if (slot.head != due) throw Unexpected(slot.head, due);
      unpack(message, in_.offset, wire);
      own_->received = in_.count + 1;
      wake_if(peer_->awaits_room);
    });
  }

  Alarm set_alarm(Awaited awaited) override {
    own_->awaits_room = awaited.room;
    own_->awaits_data = awaited.data;
    return {socket_.number(), POLLIN};
  }

  void clear_alarm(bool went_off) override {
    set_alarm({});
    if (!went_off) return;
    std::array<std::byte, 64> rings{};
    const ssize_t result = recv(socket_.number(), rings.data(), rings.size(), MSG_DONTWAIT);
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR)) end_ = broken_by(result).what();
  }

 private:
  /// One direction, and how far its present frame has come.
  struct Lane {
    std::span<Slot> slots;
    std::uint64_t count = 0;
    std::size_t offset = 0;

    Progress move(const Message& message, const auto& is_ready, const auto& use) {
      Progress progress = Progress::waiting;
      for (; offset < wire_size(message); progress = Progress::moving) {
        if (!is_ready()) return progress;
        Slot& slot = slots[count % slots.size()];
        const auto wire = std::span(slot.data).first(std::min(slot.data.size(), wire_size(message) - offset));
        use(slot, wire);
        ++count;
        offset += wire.size();
      }
      offset = 0;
      return Progress::done;
    }
  };

  /// If the byte cannot be sent, either one is on its way already or the peer has gone, which a wait will show.
  void wake_if(std::atomic<bool>& awaits) const {
    if (awaits && awaits.exchange(false)) ::send(socket_.number(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  detail::Descriptor socket_;
  decltype(SharedMemory::mapping) mapping_;
  End* own_ = nullptr;
  End* peer_ = nullptr;
  Lane out_;
  Lane in_;
  std::optional<std::string> end_;  ///< Why the socket has ended. What the peer sent before that is still good.
};

}  // namespace

// The memory holds the maker's End and the opener's, then the slots that each of them fills.
std::size_t link_bytes(int group_size) {
  return 2 * (sizeof(End) + (std::clamp(256 / group_size, fewest_slots, 32) * sizeof(Slot)));
}

std::unique_ptr<Link> make_memory_link(detail::Descriptor socket, SharedMemory memory) {
  return std::make_unique<MemoryLink>(std::move(socket), std::move(memory));
}

}  // namespace troupe::collective::tcp
