#include "actors/coordinator/peers.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::actors {

std::string LinkedWorker::name() const {
  return fmt::format("worker {} (pid {} on {})", slot.number, hello.pid, hello.host);
}

Peer& Peers::add(std::shared_ptr<Link> link) {
  const auto id = static_cast<MemberId>(++opened_);
  Peer& peer = peers_.emplace(id, Peer{id, std::move(link)}).first->second;
  by_link_.emplace(peer.link.get(), &peer);
  return peer;
}

void Peers::remove(Peer& peer) {
  by_link_.erase(peer.link.get());
  peers_.erase(peers_.find(peer.id));
}

Peer* Peers::find(MemberId id) {
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : &found->second;
}

Peer* Peers::find(const std::shared_ptr<Link>& link) {
  const auto found = by_link_.find(link.get());
  return found == by_link_.end() ? nullptr : found->second;
}

Peer* Peers::find_agent(const std::string& agent) {
  for (auto& [id, peer] : peers_) {
    if (peer.as<LinkedAgent>() != nullptr && peer.as<LinkedAgent>()->hello.agent == agent) return &peer;
  }
  return nullptr;
}

std::vector<Peer*> Peers::all() {
  std::vector<Peer*> found;
  found.reserve(peers_.size());
  for (auto& [id, peer] : peers_) found.push_back(&peer);
  return found;
}

std::vector<Peer*> Peers::workers() {
  std::vector<Peer*> found = all();
  std::erase_if(found, [](Peer* peer) { return peer->as<LinkedWorker>() == nullptr; });
  return found;
}

std::vector<Peer*> Peers::workers_of(const std::string& agent) {
  std::vector<Peer*> found = workers();
  std::erase_if(found, [&](Peer* peer) { return peer->as<LinkedWorker>()->hello.agent != agent; });
  return found;
}

Slot Peers::assign_slot(const WorkerHello& hello) {
  std::vector<bool> taken(slots_.size() + 1);
  for (Peer* const peer : workers()) taken[peer->as<LinkedWorker>()->slot.number] = true;

  const std::pair owner(hello.agent, hello.place);
  auto slot = std::ranges::find(slots_, owner) - slots_.begin();
  if (slot == std::ssize(slots_) || taken[slot]) slot = std::find(taken.begin(), taken.end(), false) - taken.begin();
  slots_.resize(std::max<std::size_t>(slots_.size(), slot + 1));
  slots_[slot] = owner;
  return {static_cast<int>(slot)};
}

}  // namespace troupe::actors
