#include "collective/tcp/forming.hpp"

#include <algorithm>

namespace troupe::collective::tcp {

Forming::Forming(const Group& group, const std::string& address, bool shares_memory)
    : rank_(group.rank),
      shares_memory_(shares_memory),
      cards_(group.size),
      address_exchange_(plan_address_exchange(rank_, group.size, std::as_writable_bytes(std::span(cards_)))) {
  address.copy(cards_[rank_].address.data(), longest_address);
  if (rank_ == 0 && size() > 1 && shares_memory) shared_buffers_ = make_shared_memory(SharedBuffers::bytes_for(size()));
  if (shared_buffers_) cards_[rank_].shared_buffers = shared_buffers_->offer;
}

Schedule Forming::plan(int stage) {
  if (stage == stages / 2) open_shared_buffers();
  return address_exchange_[stage % address_exchange_.size()];
}

void Forming::open_shared_buffers() {
  const Offer offer = cards_[0].shared_buffers;
  if (offer.nonce == 0 || !on_one_host()) return address_exchange_.fill({});
  if (rank_ != 0 && shares_memory_) shared_buffers_ = open_shared_memory(offer, SharedBuffers::bytes_for(size()));
  if (shared_buffers_) cards_[rank_].shared_buffers = offer;
}

Seat Forming::take_seat() {
  ring_ = ring_by_host(addresses());
  Seat seat{static_cast<int>(std::ranges::find(ring_, rank_) - ring_.begin()), ring_, on_one_host()};
  if (std::ranges::any_of(cards_, [](const Card& card) { return card.shared_buffers.nonce == 0; }))
    shared_buffers_.reset();
  if (shared_buffers_)
    seat.shared_buffers = {
        {reinterpret_cast<float*>(shared_buffers_->mapping.get()), SharedBuffers::bytes_for(size()) / sizeof(float)},
        token_};
  return seat;
}

std::vector<std::string> Forming::addresses() const {
  std::vector<std::string> addresses;
  addresses.reserve(cards_.size());
  for (const Card& card : cards_) addresses.emplace_back(card.address.begin(), std::ranges::find(card.address, '\0'));
  return addresses;
}

bool Forming::on_one_host() const {
  const std::vector<std::string> all = addresses();
  return std::ranges::all_of(all, [&](const std::string& address) { return host_of(address) == host_of(all[0]); });
}

}  // namespace troupe::collective::tcp
