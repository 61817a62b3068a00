#include "actors/runtime/actor.hpp"

#include <fmt/format.h>

namespace troupe::actors {

Mailbox::Mailbox(Environment& environment, std::string name, Thread thread, std::size_t capacity)
    : environment_(environment),
      name_(std::move(name)),
      strand_(environment.make_strand(thread)),
      capacity_(capacity) {}

void Mailbox::post(std::function<void()> work) {
  if (!open_) return;
  if (++waiting_ > capacity_) {
    return finish({Outcome::Code::failed, fmt::format("the {} has {} messages waiting", name_, capacity_)});
  }
  strand_->post([self = shared_from_this(), work = std::move(work)] {
    --self->waiting_;
    self->run(work);
  });
}

void Mailbox::post_after(Duration delay, std::function<void()> work) {
  strand_->post_after(delay, [self = shared_from_this(), work = std::move(work)] { self->run(work); });
}

void Mailbox::finish(Outcome outcome) {
  if (open_.exchange(false)) supervisor_.send(std::move(outcome));
}

void Mailbox::run(const std::function<void()>& work) {
  if (!open_) return;
  try {
    work();
  } catch (const std::exception& error) {
    finish(Outcome::of(error));
  }
}

void Actor::every(Duration period, std::function<void()> work) {
  after(period, [this, period, work = std::move(work)] {
    work();
    every(period, work);
  });
}

}  // namespace troupe::actors
