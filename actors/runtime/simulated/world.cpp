#include "actors/runtime/simulated/world.hpp"

#include "actors/runtime/simulated/process.hpp"

namespace troupe::actors::simulated {

using namespace std::chrono_literals;

World::~World() {
  for (const auto& process : processes_) process->kill();
  schedule_.clear();
}

Process& World::start(const std::string& machine, Program program) {
  const int pid = 1000 + static_cast<int>(processes_.size());
  Process& process = *processes_.emplace_back(std::make_unique<Process>(*this, machine, pid));
  process.boot(std::move(program));
  return process;
}

std::vector<Process*> World::processes() const {
  std::vector<Process*> alive;
  for (const auto& process : processes_) {
    if (process->alive()) alive.push_back(process.get());
  }
  return alive;
}

Channel::Channel(World& world, std::string from, std::string to)
    : world_(world), from_(std::move(from)), to_(std::move(to)), latency_(world.schedule().one_in(4) ? 2ms : 100us) {}

void Channel::carry(std::function<void()> deliver) {
  queue_.push_back(std::move(deliver));
  if (queue_.size() == 1) {
    world_.schedule().after(world_.schedule().jitter(latency_), [self = shared_from_this()] { self->pump(); });
  }
}

void Channel::pump() {
  Schedule& schedule = world_.schedule();
  const bool cut = world_.is_cut(from_, to_);
  if (!cut) {
    queue_.front()();
    queue_.pop_front();
  }
  if (!queue_.empty()) {
    schedule.after(schedule.jitter(cut ? 100ms : 20us), [self = shared_from_this()] { self->pump(); });
  }
}

}  // namespace troupe::actors::simulated
