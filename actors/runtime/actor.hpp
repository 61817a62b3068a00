#pragma once

// An actor is a class with private state and one handler, `on(Message)`, for each message that it takes.
//
// - Its handlers and timers run one at a time, on its strand.
// - It ends once: by calling `finish`, by letting an exception out, or because its mailbox overflowed. Its supervisor
//   then gets the Outcome, and nothing more of it runs.
// - It takes time, links, processes and files only from its environment.

#include <atomic>
#include <memory>
#include <string>

#include "actors/runtime/environment.hpp"

namespace troupe::actors {

class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  /// The protocol keeps queues far shorter, so an actor with this many messages waiting is taken to have hung.
  static constexpr std::size_t default_capacity = std::size_t{1} << 20;

  Mailbox(Environment& environment, std::string name, Thread thread, std::size_t capacity = default_capacity);

  Environment& environment() const { return environment_; }
  const std::string& name() const { return name_; }
  std::size_t waiting() const { return waiting_; }
  void supervise_by(Address<Outcome> supervisor) { supervisor_ = std::move(supervisor); }

  void post(std::function<void()> work);
  void post_after(Duration delay, std::function<void()> work);
  void finish(Outcome outcome);

  /// Drops all work from now on, and tells nobody.
  void close() { open_ = false; }

 private:
  void run(const std::function<void()>& work);

  Environment& environment_;
  std::string name_;
  std::unique_ptr<Strand> strand_;
  std::size_t capacity_;
  Address<Outcome> supervisor_;
  std::atomic<std::size_t> waiting_ = 0;
  std::atomic<bool> open_ = true;
};

class Actor {
 public:
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;

 protected:
  explicit Actor(Mailbox& mailbox) : mailbox_(mailbox) {}
  ~Actor() = default;

  Environment& environment() const { return mailbox_.environment(); }
  Time now() const { return environment().now(); }
  void finish(Outcome outcome) { mailbox_.finish(std::move(outcome)); }

  /// Runs `work` after the messages that are waiting now.
  void later(std::function<void()> work) { mailbox_.post(std::move(work)); }
  void after(Duration delay, std::function<void()> work) { mailbox_.post_after(delay, std::move(work)); }

  /// Runs `work` again and again. Time for which the process stood still is not made up for, so a deadline that is
  /// counted in these ticks never blames a peer for our own pause.
  void every(Duration period, std::function<void()> work);

  /// This actor's own address, as in `address<LinkOwner>(this)`.
  template <class To, class Self>
  To address(Self* self) const {
    return To([self, mailbox = mailbox_.shared_from_this()](auto message) {
      mailbox->post([self, message = std::move(message)]() mutable { self->on(std::move(message)); });
    });
  }

 private:
  Mailbox& mailbox_;
};

/// Owns an actor, and converts to any address whose messages it handles. The mailbox is there before the actor is, so
/// that actors can be given each other's addresses. Start all before the environment runs; destroy them once it has
/// stopped.
template <class A>
class Spawned {
 public:
  Spawned(Environment& environment, std::string name, Thread thread = Thread::shared)
      : mailbox_(std::make_shared<Mailbox>(environment, std::move(name), thread)) {}
  Spawned(const Spawned&) = delete;
  Spawned& operator=(const Spawned&) = delete;
  ~Spawned() { mailbox_->close(); }

  template <class... Arguments>
  void start(Address<Outcome> supervisor, Arguments&&... arguments) {
    mailbox_->supervise_by(std::move(supervisor));
    actor_ = std::make_unique<A>(*mailbox_, std::forward<Arguments>(arguments)...);
  }

  const Mailbox& mailbox() const { return *mailbox_; }

  template <class Message>
  void send(Message message) const {
    post(*mailbox_, std::move(message));
  }

  template <class... Messages>
  operator Address<Messages...>() const {
    return Address<Messages...>([this, mailbox = mailbox_](auto message) { post(*mailbox, std::move(message)); });
  }

 private:
  template <class Message>
  void post(Mailbox& mailbox, Message message) const {
    mailbox.post([this, message = std::move(message)]() mutable { actor_->on(std::move(message)); });
  }

  std::shared_ptr<Mailbox> mailbox_;
  std::unique_ptr<A> actor_;
};

}  // namespace troupe::actors
