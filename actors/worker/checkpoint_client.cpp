#include "actors/worker/checkpoint_client.hpp"

#include <fmt/format.h>

#include <cstring>

namespace troupe::actors {
namespace {

bool is_finite(const HostTensor& tensor) {
  if (!is_floating(tensor.type().dtype)) return true;
  // f32 and bf16 both have their exponent in their last two bytes, and it is all ones in an infinity or a NaN.
  constexpr std::uint16_t exponent = 0x7f80;
  const ByteView bytes = tensor.bytes();
  const std::size_t width = size_of(tensor.type().dtype);
  for (std::size_t at = width - sizeof exponent; at < bytes.size(); at += width) {
    std::uint16_t top = 0;
    std::memcpy(&top, &bytes[at], sizeof top);
    if ((top & exponent) == exponent) return false;
  }
  return true;
}

std::string find_fault(const ReplicaState& state) {
  for (const NamedTensors* const tensors : {&state.model, &state.optimizer}) {
    for (const auto& [name, tensor] : *tensors) {
      if (!is_finite(tensor)) return fmt::format("{} is not finite", name);
    }
  }
  return "";
}

}  // namespace

void CheckpointClient::on(const Deliver& deliver) {
  std::string fault = find_fault(*deliver.state);
  Bytes parcel = fault.empty() ? pack(*deliver.state) : Bytes();
  const Offer offer{deliver.parcel, parcel.size(), std::move(fault)};
  begin({.greeting = offer, .deadlines = deliver.deadlines, .outgoing = std::move(parcel)});
}

void CheckpointClient::on(Fetch fetch) {
  begin({.greeting = Request{fetch.parcel}, .deadlines = fetch.deadlines, .fetch = std::move(fetch)});
}

void CheckpointClient::on(const LinkOpened& opened) {
  if (opened.link == link_) link_->send(encode(transfer_->greeting));
}

void CheckpointClient::on(const LinkReceived& received) {
  if (received.link != link_) return;
  transfer_->silent_for = {};
  auto message = decode(received.frame);
  const Match handler{
      [&](const Want& want) { link_->send(encode(chunk_of(transfer_->outgoing, want))); },
      [&](const Offer& offer) {
        transfer_->fetch.value().check_size(offer.size);
        transfer_->incoming.emplace(offer.size, remote<Address<Want>>(link_));
      },
      [&](const Chunk& chunk) { receive(chunk); },
      [&](const Outcome& outcome) {
        if (transfer_->fetch) options_.learner.send(Broken{transfer_->fetch->generation, -1, outcome.message});
        end();
      },
  };
  if (!message || !handle(std::move(*message), handler)) hang_up();
}

void CheckpointClient::on(const LinkClosed& closed) {
  if (closed.link == link_) hang_up();
}

void CheckpointClient::begin(Transfer transfer) {
  end();
  transfer_ = std::move(transfer);
  watch(transfers_);
}

void CheckpointClient::watch(std::int64_t transfer) {
  if (transfer != transfers_) return;
  transfer_->silent_for += transfer_->deadlines.tick();
  if (transfer_->silent_for > 2 * transfer_->deadlines.dead_after) hang_up();
  if (!link_) {
    transfer_->silent_for = {};
    link_ = environment().dial(options_.coordinator, options_.token, address<LinkOwner>(this));
  }
  after(transfer_->deadlines.tick(), [this, transfer] { watch(transfer); });
}

void CheckpointClient::receive(const Chunk& chunk) {
  IncomingParcel& incoming = transfer_->incoming.value();
  incoming.add(chunk);
  options_.stats->note_progress();
  if (!incoming.whole()) return;
  options_.worker.send(Fetched{transfer_->fetch->generation, std::make_shared<Bytes>(incoming.take())});
  end();
}

void CheckpointClient::hang_up() {
  if (link_) std::exchange(link_, nullptr)->close();
}

void CheckpointClient::end() {
  hang_up();
  transfer_.reset();
  ++transfers_;
}

}  // namespace troupe::actors
