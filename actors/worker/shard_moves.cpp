#include "actors/worker/shard_moves.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::actors {
namespace {

using collective::Communicator;

/// The model's file and the optimizer's.
struct WholeState {
  std::array<std::uint64_t, 2> sizes{};
  std::array<Bytes, 2> files;
};

void expect_plausible(std::uint64_t size, const Outline& outline) {
  constexpr std::uint64_t bytes_per_element = 16 * sizeof(float);
  std::uint64_t limit = std::uint64_t{64} << 20;  // For the header.
  for (const auto& [name, type] : outline.model) limit += type.size() * bytes_per_element;
  if (size > limit)
    throw Error(fmt::format("a state of {} bytes was announced; this model's limit is {}", size, limit));
}

void broadcast_whole(const Form& form, LocalState& state, const Outline& outline, CollectiveQueue& queue,
                     std::function<void()> done) {
  const int root = form.moves.front().from;
  const auto whole = std::make_shared<WholeState>();
  if (form.rank == root) {
    const ReplicaState snapshot = state.replica().snapshot();
    whole->files = {safetensors::encode(snapshot.model), safetensors::encode(snapshot.optimizer)};
    whole->sizes = {whole->files[0].size(), whole->files[1].size()};
  }
  const auto take_on = [whole, &state, done = std::move(done)] {
    if (state.holding().shards.empty()) {
      state.replica().restore({safetensors::decode(whole->files[0], "the model's state"),
                               safetensors::decode(whole->files[1], "the optimizer's state")});
    }
    done();
  };
  queue.add(
      {.queue = [=](Communicator& peers) { peers.broadcast(std::as_writable_bytes(std::span(whole->sizes)), root); }});
  queue.then([=, &outline, &queue] {
    for (std::size_t i = 0; i < whole->files.size(); ++i) {
      expect_plausible(whole->sizes[i], outline);
      whole->files[i].resize(whole->sizes[i]);
      queue.add({.queue = [=](Communicator& peers) { peers.broadcast(whole->files[i], root); }});
    }
    queue.then(take_on);
  });
}

}  // namespace

void move_shards(const Form& form, LocalState& state, const Outline& outline, CollectiveQueue& queue,
                 std::function<void()> done) {
  if (form.moves.empty()) return done();
  Ownership* const ownership = state.ownership();
  if (ownership == nullptr) return broadcast_whole(form, state, outline, queue, std::move(done));

  state.replica().synchronize();
  for (auto move = form.moves.begin(); move != form.moves.end();) {
    std::vector<Communicator::Transfer> sends;
    std::vector<Communicator::Transfer> receives;
    for (const int turn = move->turn; move != form.moves.end() && move->turn == turn; ++move) {
      for (const std::span<float> part : ownership->memory(move->shard)) {
        move->from == form.rank ? sends.push_back({move->to, part}) : receives.push_back({move->from, part});
      }
    }
    queue.add({.queue = [=](Communicator& peers) { peers.all_to_all(sends, receives); }});
  }
  queue.then([&form, ownership, done = std::move(done)] {
    for (const Move& move : form.moves) {
      if (move.to == form.rank) ownership->refresh(move.shard);
    }
    done();
  });
}

}  // namespace troupe::actors
