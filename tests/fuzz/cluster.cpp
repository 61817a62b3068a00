#include <algorithm>

#include "actors/messages.hpp"
#include "actors/runtime/simulated/memory_disk.hpp"
#include "collective/tcp/frames.hpp"
#include "run/checkpoints.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/run/saving.hpp"
#include "troupe/core/error.hpp"

namespace troupe::fuzz {
namespace {

namespace tcp = collective::tcp;
using detail::ensure;

struct Run {
  Run() {
    const run::StoppingState stopping_state{.metric = "loss", .min_delta = 0.01, .step = {4}, .mark = 0.25, .stale = 1};
    const auto pieces = run_test::write_pieces(disk, checkpoints, run::bytes_of("model"));
    checkpoints.publish("a", Step{4}, pieces, {{"loss", 0.5}, {"accuracy", 1}}, stopping_state);
  }

  actors::simulated::MemoryDisk disk;
  run::RunFolder folder{"run"};
  run::Checkpoints checkpoints{disk, folder, {.best = Outline::Metric{"loss"}}};
  std::filesystem::path manifest = checkpoints.folder_of(Step{4}) / "manifest.json";
};

void read_manifest(std::string_view input) {
  Run run;
  run.disk.write(run.manifest, 0, bytes_of(input));
  run.checkpoints.inventory();
  run.checkpoints.stopping_states();
  run.checkpoints.prune();
  ensure(run.checkpoints.load().step == Step{4}, "a checkpoint that loads is the one that was saved");
}

Seeds manifest_seeds() {
  Run run;
  return {text_of(run.disk.read_all(run.manifest))};
}

/// As status.json, or else as run.json.
void read_run_file(std::string_view input) {
  Run run;
  for (const auto& file : {run.folder.status(), run.folder.record()}) run.disk.write(file, 0, bytes_of(input));
  if (const auto status = run::Status::read(run.disk, run.folder)) {
    status->to_json();
  } else {
    run::RunRecord::read(run.disk, run.folder).value().write(run.disk, run.folder);
  }
}

Seeds run_file_seeds() {
  Run run;
  run::RunRecord{.id = "a", .model = {{"weight", "f32[2]"}}, .job = {{"seed", "1"}}}.write(run.disk, run.folder);
  return {text_of(run.disk.read_all(run.folder.record())), run::Status{.workers = {{0, "host", 1, "cpu"}}}.to_json()};
}

void read_message(std::string_view input) {
  const auto bytes = bytes_of(input);
  const auto message = actors::decode(run::Bytes(bytes.begin(), bytes.end()));  // Aligned, as a link's frames are.
  if (!message) throw InputError("not a message");
  const run::Bytes frame = actors::encode(*message);
  ensure(actors::encode(actors::decode(frame).value()) == frame, "a message is read as it was written");
}

template <std::size_t... Index>
Seeds message_seeds(std::index_sequence<Index...> /*all*/) {
  const std::vector<actors::Message> messages = {
      actors::Message(std::in_place_index<Index>)...,
      actors::Halted{.records = std::vector<run::StepRecord>(2), .address = "address"},
      actors::Tallied{.tally = {3, {{"accuracy", {2, 3}}}}}, actors::Evaluate{.portions = {0, 2}}};
  Seeds seeds;
  for (const actors::Message& message : messages) seeds.push_back(text_of(actors::encode(message)));
  return seeds;
}

Seeds message_seeds() { return message_seeds(std::make_index_sequence<std::variant_size_v<actors::Message>>()); }

/// As the head of a frame of tensors, or else as a hello.
void read_tensor_link(std::string_view input) {
  const auto bytes = bytes_of(input);
  if (tcp::FrameHead head; bytes.size() == head.size()) {
    std::ranges::copy(bytes, head.begin());
    if (tcp::describe(head).ends_with("bytes")) return;
  }
  tcp::HelloBytes said;
  if (bytes.size() != said.size()) throw InputError("not a hello");
  std::ranges::copy(bytes, said.begin());
  const auto hello = tcp::decode_hello(said);
  if (!hello) throw InputError("not a hello");
  ensure(tcp::decode_hello(tcp::encode_hello(*hello))->offer == hello->offer, "an offer can be repeated");
}

Seeds tensor_link_seeds() {
  std::array<std::byte, 16> data{};
  return {text_of(tcp::encode_hello({1, 2, {3, 4, 5}, true})), text_of(tcp::frame_head({}, {.data = data}))};
}

}  // namespace

std::span<const Target> cluster_targets() {
  static constexpr Target table[] = {{"manifest", read_manifest, manifest_seeds},
                                     {"run_file", read_run_file, run_file_seeds},
                                     {"message", read_message, message_seeds},
                                     {"tensor_link", read_tensor_link, tensor_link_seeds}};
  return table;
}

}  // namespace troupe::fuzz
