#pragma once

#include <functional>
#include <tuple>
#include <utility>

namespace troupe::actors {

/// Where messages of these types can be sent, be it an actor of this process or the far end of a link. Any thread may
/// send, and sending never blocks. Messages from one sender arrive in order; those to an actor that has ended, or over
/// a link that has closed, are dropped.
template <class... Messages>
class Address {
 public:
  /// Drops all that it is sent.
  Address() : Address([](auto&&) {}) {}

  /// `deliver` takes each of the messages, on the sender's thread.
  template <class Deliver>
    requires(std::is_invocable_v<const Deliver&, Messages> && ...)
  explicit Address(const Deliver& deliver) : routes_(std::function<void(Messages)>(deliver)...) {}

  template <class Message>
    requires(std::is_same_v<Message, Messages> || ...)
  void send(Message message) const {
    std::get<std::function<void(Message)>>(routes_)(std::move(message));
  }

 private:
  std::tuple<std::function<void(Messages)>...> routes_;
};

}  // namespace troupe::actors
