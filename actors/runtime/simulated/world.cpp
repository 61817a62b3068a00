#include "actors/runtime/simulated/world.hpp"

#include "actors/runtime/simulated/process.hpp"

namespace troupe::actors::simulated {

using namespace std::chrono_literals;

namespace {

/// An action that calls `otherwise` if it is destroyed without having run.
std::function<void()> or_else(std::function<void()> action, std::function<void()> otherwise) {
  struct Guard {
    std::function<void()> otherwise;
    ~Guard() {
      if (otherwise) otherwise();
    }
  };
  const auto guard = std::make_shared<Guard>();
  guard->otherwise = std::move(otherwise);
  return [action = std::move(action), guard] {
    guard->otherwise = nullptr;
    action();
  };
}

}  // namespace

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

// What is in flight holds its link, which holds this channel, so it is dropped if the world ends first.
void Channel::carry(std::function<void()> deliver) {
  queue_.push_back(std::move(deliver));
  if (queue_.size() == 1) {
    const auto self = shared_from_this();
    world_.schedule().after(world_.schedule().jitter(latency_),
                            or_else([self] { self->pump(); }, [self] { self->queue_.clear(); }));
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
    const auto self = shared_from_this();
    schedule.after(schedule.jitter(cut ? 100ms : 20us),
                   or_else([self] { self->pump(); }, [self] { self->queue_.clear(); }));
  }
}

}  // namespace troupe::actors::simulated
