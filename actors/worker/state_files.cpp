#include "actors/worker/state_files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/huge_pages.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::actors {
namespace {

constexpr std::array both_files{StateFile::model, StateFile::optimizer};

/// Two of these are in flight when a checkpoint is read.
constexpr std::int64_t batch_bytes = std::int64_t{96} << 20;

using PlacedPiece = std::pair<Piece, FilePiece>;
using Places = std::array<std::map<std::string, detail::TensorPlace>, 2>;

StateFile file_of(const StateTensor& tensor) { return tensor.of_optimizer ? StateFile::optimizer : StateFile::model; }
NamedTensors& tensors_in(ReplicaState& state, StateFile file) {
  return file == StateFile::model ? state.model : state.optimizer;
}

std::vector<StateTensor> tensors_of(ReplicaState& state) {
  std::vector<StateTensor> tensors;
  for (const StateFile file : both_files) {
    for (const auto& [name, values] : tensors_in(state, file))
      tensors.push_back({name, values.type(), file == StateFile::optimizer});
  }
  return tensors;
}

/// Of these shards; or without Ownership, of all tensors.
std::vector<PlacedPiece> pieces_of(std::span<const int> shards, const Ownership* ownership,
                                   std::span<const StateTensor> tensors, const Places& places) {
  std::vector<Piece> pieces;
  for (std::size_t i = 0; ownership != nullptr && i < shards.size(); ++i)
    std::ranges::copy(ownership->pieces(shards[i]), std::back_inserter(pieces));
  for (int tensor = 0; ownership == nullptr && tensor < std::ssize(tensors); ++tensor) {
    const auto bytes = static_cast<std::int64_t>(tensors[tensor].type.bytes());
    for (std::int64_t at = 0; at < bytes; at += Piece::most_bytes)
      pieces.push_back({tensor, {at, std::min(at + Piece::most_bytes, bytes)}});
  }
  std::vector<PlacedPiece> placed;
  placed.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    const StateTensor& tensor = tensors[piece.tensor];
    const std::int64_t offset = places[static_cast<int>(file_of(tensor))].at(tensor.name).offset;
    placed.emplace_back(piece, FilePiece{file_of(tensor), offset + piece.bytes.begin, piece.bytes.size()});
  }
  return placed;
}

/// The first of these pieces: in the whole state if there is one, and else in memory of their own.
PieceBatch next_batch(std::span<const PlacedPiece> pieces, std::span<const StateTensor> tensors,
                      const std::shared_ptr<ReplicaState>& whole) {
  std::int64_t bytes = 0;
  std::size_t count = 0;
  for (; count < pieces.size() && (count == 0 || bytes + pieces[count].second.bytes <= batch_bytes); ++count) {
    bytes += pieces[count].second.bytes;
  }
  PieceBatch batch{.owner = whole ? std::shared_ptr<void>(whole) : detail::allocate_pages(bytes)};
  for (std::int64_t used = 0; const auto& [piece, place] : pieces.first(count)) {
    const StateTensor& tensor = tensors[piece.tensor];
    std::byte* const first = whole
                                 ? &tensors_in(*whole, place.file).at(tensor.name).bytes()[piece.bytes.begin]
                                 : static_cast<std::byte*>(batch.owner.get()) + std::exchange(used, used + place.bytes);
    batch.entries.push_back({place, {first, static_cast<std::size_t>(place.bytes)}, tensor.name, tensor.type.dtype});
  }
  return batch;
}

std::vector<HostPiece> in_memory(std::span<const PlacedPiece> pieces, const PieceBatch& batch) {
  std::vector<HostPiece> all;
  all.reserve(batch.entries.size());
  for (const PieceBatch::Entry& entry : batch.entries) all.push_back({pieces[all.size()].first, entry.memory});
  return all;
}

/// The first bytes of both files.
PieceBatch batch_of(std::array<Bytes, 2> heads) {
  const auto owner = std::make_shared<std::array<Bytes, 2>>(std::move(heads));
  PieceBatch batch{.owner = owner};
  for (const StateFile file : both_files) {
    Bytes& head = (*owner)[static_cast<int>(file)];
    batch.entries.push_back({{file, 0, std::ssize(head)}, head});
  }
  return batch;
}

std::string origin_of(StateFile file) { return fmt::format("the checkpoint's {}", name_of(file)); }

}  // namespace

void upload_shards(const Snapshot& order, LocalState& state, const Deadlines& deadlines, const ToClient& client,
                   const std::function<void()>& progress) {
  client.send(Upload{order.save, order.part, deadlines});
  Ownership* const ownership = state.ownership();
  const auto whole = ownership != nullptr ? nullptr : std::make_shared<ReplicaState>(state.replica().snapshot());
  const std::vector<StateTensor> tensors =
      whole ? tensors_of(*whole) : std::vector(ownership->tensors().begin(), ownership->tensors().end());

  Places places;
  std::array<Bytes, 2> headers;
  for (const StateFile file : both_files) {
    std::map<std::string, TensorType> types;
    for (const StateTensor& tensor : tensors) {
      if (file_of(tensor) == file) types[tensor.name] = tensor.type;
    }
    const detail::FileLayout layout = detail::lay_out_file(types);
    headers[static_cast<int>(file)].assign(bytes_of(layout.header).begin(), bytes_of(layout.header).end());
    for (const detail::TensorPlace& place : layout.tensors) places[static_cast<int>(file)][place.name] = place;
  }
  if (order.shards.back() == state.common()) client.send(batch_of(std::move(headers)));

  const std::vector<PlacedPiece> pieces = pieces_of(order.shards, ownership, tensors, places);
  for (std::span<const PlacedPiece> rest = pieces; !rest.empty(); progress()) {
    PieceBatch batch = next_batch(rest, tensors, whole);
    if (ownership != nullptr) ownership->read(in_memory(rest, batch));
    rest = rest.subspan(batch.entries.size());
    client.send(std::move(batch));
  }
  client.send(EndOfBatches{order.save});
}

ShardReader::ShardReader(const Form& form, LocalState& state, const Deadlines& deadlines, ToClient client)
    : form_(form), state_(state), client_(std::move(client)) {
  client_.send(Download{form.checkpoint, form.generation, deadlines});
  ask_for_headers({sizeof(std::uint64_t), sizeof(std::uint64_t)});
}

bool ShardReader::take(const PieceBatch& batch) {
  Ownership* const ownership = state_.ownership();
  if (stage_ == Stage::lengths) {
    ask_for_headers({detail::header_bytes(batch.entries[0].memory, origin_of(StateFile::model)),
                     detail::header_bytes(batch.entries[1].memory, origin_of(StateFile::optimizer))});
    stage_ = Stage::headers;
    return false;
  }
  if (std::exchange(stage_, Stage::pieces) == Stage::headers) {
    plan(batch);
    ask();
  } else {
    if (ownership != nullptr) ownership->write(in_memory(std::span(pieces_).subspan(taken_), batch));
    taken_ += batch.entries.size();
  }
  ask();
  if (taken_ < pieces_.size()) return false;
  client_.send(EndOfBatches{form_.checkpoint});
  if (whole_) state_.replica().restore(*whole_);
  for (std::size_t i = 0; ownership != nullptr && i < form_.fetched.size(); ++i) ownership->refresh(form_.fetched[i]);
  state_.note_fetched(form_.fetched);
  return true;
}

void ShardReader::ask_for_headers(const std::array<std::int64_t, 2>& bytes) {
  client_.send(batch_of({Bytes(bytes[0]), Bytes(bytes[1])}));
}

void ShardReader::plan(const PieceBatch& headers) {
  const Ownership* const ownership = state_.ownership();
  if (ownership == nullptr) whole_ = std::make_shared<ReplicaState>();
  Places places;
  for (const StateFile file : both_files) {
    for (const auto& place :
         detail::read_file_layout(headers.entries[static_cast<int>(file)].memory, origin_of(file))) {
      places[static_cast<int>(file)][place.name] = place;
      if (whole_) tensors_in(*whole_, file).emplace(place.name, detail::type_of(place, origin_of(file)));
    }
  }
  tensors_ = whole_ ? tensors_of(*whole_) : std::vector(ownership->tensors().begin(), ownership->tensors().end());
  for (const StateTensor& tensor : tensors_) {
    const std::string origin = origin_of(file_of(tensor));
    const auto& stored = places[static_cast<int>(file_of(tensor))];
    if (!stored.contains(tensor.name)) throw InputError(fmt::format(R"({} lacks "{}")", origin, tensor.name));
    if (const TensorType type = detail::type_of(stored.at(tensor.name), origin); type != tensor.type) {
      throw InputError(fmt::format(R"({} has "{}" as {}, expected {})", origin, tensor.name, to_string(type),
                                   to_string(tensor.type)));
    }
  }
  pieces_ = pieces_of(form_.fetched, ownership, tensors_, places);
}

void ShardReader::ask() {
  if (asked_ == pieces_.size()) return;
  PieceBatch batch = next_batch(std::span(pieces_).subspan(asked_), tensors_, whole_);
  asked_ += batch.entries.size();
  client_.send(std::move(batch));
}

}  // namespace troupe::actors
