#include "actors/worker/checkpoint_client.hpp"

#include <algorithm>
#include <cstring>

namespace troupe::actors {
namespace {

constexpr std::size_t slice_bytes = std::size_t{512} << 10;

/// The exponent of an infinity or a NaN is all ones. Blocks of a fixed size let the compiler use vectors.
template <class Bits, Bits exponent>
bool has_finite_exponents(ByteView bytes) {
  std::array<Bits, 256> block{};
  for (std::size_t at = 0; at < bytes.size(); at += sizeof block) {
    std::memcpy(block.data(), &bytes[at], std::min(sizeof block, bytes.size() - at));
    Bits found = 0;
    for (const Bits bits : block) found |= (bits & exponent) == exponent ? 1 : 0;
    if (found != 0) return false;
  }
  return true;
}

bool is_finite(const PieceBatch::Entry& entry) {
  if (entry.dtype == DType::bf16) return has_finite_exponents<std::uint16_t, 0x7f80>(entry.memory);
  return entry.dtype != DType::f32 || has_finite_exponents<std::uint32_t, 0x7f800000>(entry.memory);
}

}  // namespace

void CheckpointClient::on(const Upload& upload) {
  begin({.name = upload.name, .deadlines = upload.deadlines, .written = {upload.name, upload.part}});
}

void CheckpointClient::on(const Download& download) {
  begin({.name = download.name, .deadlines = download.deadlines, .downloads_for = download.generation});
}

void CheckpointClient::on(PieceBatch batch) {
  if (!transfer_ || transfer_->complete) return;
  if (!transfer_->downloads_for) inspect(batch);
  if (transfer_->complete) return advance();
  if (!options_.shares_disk) {
    for (const auto& [place, memory, tensor, dtype] : batch.entries) {
      for (std::size_t done = 0; done < memory.size(); done += slice_bytes) {
        const auto slice = memory.subspan(done, std::min(slice_bytes, memory.size() - done));
        transfer_->slices.push_back(
            {{place.file, place.offset + static_cast<std::int64_t>(done), std::ssize(slice)}, slice});
      }
    }
    transfer_->slices.back().ends_batch = true;
  }
  transfer_->batches.push_back(std::move(batch));
  advance();
}

void CheckpointClient::on(const EndOfBatches& end_of_batches) {
  if (!transfer_ || transfer_->name != end_of_batches.name) return;
  if (transfer_->downloads_for) return end();
  transfer_->complete = true;
  advance();
}

void CheckpointClient::on(const LinkOpened& opened) {
  if (opened.link == link_) link_->send(encode(Request{transfer_->name}));
}

void CheckpointClient::on(const LinkReceived& received) {
  if (received.link != link_) return;
  transfer_->silent_for = {};
  auto message = decode(received.frame);
  const Match handler{
      [&](const Access& access) { transfer_->access = access, transfer_->admitted = true; },
      [&](const Chunk& chunk) { answered(chunk.bytes); },
      [&](const Stored& /*stored*/) { answered({}); },
      [&](const Outcome& outcome) { transfer_->downloads_for ? fail(outcome.message, false) : end(); },
  };
  if (!message || !handle(std::move(*message), handler)) hang_up();
  if (transfer_) advance();
}

void CheckpointClient::on(const LinkClosed& closed) {
  if (closed.link == link_) hang_up();
}

void CheckpointClient::begin(Transfer transfer) {
  end();
  transfer_ = std::move(transfer);
  watch(transfers_);
}

/// Takes the digest of each piece that is to be saved.
void CheckpointClient::inspect(PieceBatch& batch) {
  std::vector<std::uint8_t> finite(batch.entries.size());
  environment().disk().for_each(std::ssize(batch.entries), [&](std::int64_t i) {
    batch.entries[i].place.digest = piece_digest(batch.entries[i].memory);
    finite[i] = is_finite(batch.entries[i]) ? 1 : 0;
  });
  for (const PieceBatch::Entry& entry : batch.entries) transfer_->written.pieces.push_back(entry.place);
  const auto first = std::ranges::find(finite, 0);
  if (first != finite.end()) fail(batch.entries[first - finite.begin()].tensor + " is not finite", false);
}

void CheckpointClient::advance() {
  while (options_.shares_disk && transfer_ && transfer_->access && !transfer_->batches.empty()) {
    use_disk(transfer_->batches.front());
  }
  if (!transfer_ || !transfer_->admitted) return;
  Transfer& transfer = *transfer_;
  for (; transfer.unanswered < std::min<std::size_t>(transfer.access->window, transfer.slices.size());
       ++transfer.unanswered) {
    const auto& [place, memory, ends_batch] = transfer.slices[transfer.unanswered];
    link_->send(transfer.downloads_for ? encode(Want{transfer.name, place})
                                       : encode(Chunk{transfer.name, place, {memory.begin(), memory.end()}}));
  }
  if (transfer.complete && transfer.batches.empty() && !std::exchange(transfer.reported, true)) {
    link_->send(encode(transfer.written));
  }
}

void CheckpointClient::use_disk(PieceBatch& batch) try {
  Disk& disk = environment().disk();
  const bool reads = transfer_->downloads_for.has_value();
  disk.for_each(std::ssize(batch.entries), [&, folder = Disk::Path(transfer_->access->folder)](std::int64_t i) {
    const auto& [place, memory, tensor, dtype] = batch.entries[i];
    const Disk::Path file = folder / name_of(place.file);
    reads ? disk.read_at(file, place.offset, memory) : disk.write_at(file, place.offset, memory);
  });
  if (!reads && transfer_->admitted) link_->send(encode(Chunk{transfer_->name}));
  finish_batch();
} catch (const Error& error) {
  fail(error.what(), true);
}

void CheckpointClient::answered(ByteView bytes) {
  if (transfer_->unanswered == 0) return;
  const Slice slice = transfer_->slices.front();
  if (transfer_->downloads_for && bytes.size() != slice.memory.size()) return hang_up();
  std::ranges::copy(bytes.first(std::min(bytes.size(), slice.memory.size())), slice.memory.begin());
  transfer_->slices.pop_front();
  --transfer_->unanswered;
  if (transfer_->downloads_for) options_.stats->note_progress();
  if (slice.ends_batch) finish_batch();
}

void CheckpointClient::finish_batch() {
  if (transfer_->downloads_for)
    options_.worker.send(Fetched{*transfer_->downloads_for, std::move(transfer_->batches.front())});
  transfer_->batches.pop_front();
}

void CheckpointClient::fail(const std::string& fault, bool refused) {
  if (transfer_->downloads_for) {
    options_.learner.send(Broken{*transfer_->downloads_for, -1, fault});
    return end();
  }
  transfer_->written = {transfer_->name, transfer_->written.part, {}, fault, refused};
  transfer_->complete = true;
  transfer_->batches.clear();
  transfer_->slices.clear();
  transfer_->unanswered = 0;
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

void CheckpointClient::hang_up() {
  if (link_) std::exchange(link_, nullptr)->close();
  if (!transfer_) return;
  transfer_->admitted = transfer_->reported = false;
  transfer_->unanswered = 0;
}

void CheckpointClient::end() {
  hang_up();
  transfer_.reset();
  ++transfers_;
}

}  // namespace troupe::actors
