#include "actors/coordinator/checkpointer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "run/final_model.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

/// Enough to keep a link busy, and for all workers together little beside the coordinator's own memory.
int window_for(std::size_t workers) { return static_cast<int>(std::clamp<std::size_t>(128 / workers, 1, 16)); }

Outcome done_with_it() { return {.message = "the coordinator is done with this checkpoint"}; }

}  // namespace

Checkpointer::Checkpointer(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox),
      run_(run),
      options_(std::move(options)),
      checkpoints_(disk(), run.folder, run.retention),
      inventory_(run.checkpoints),
      record_(run.record) {
  every(run.deadlines().tick(), [this, deadlines = run.deadlines()] {
    watch_folder();
    if (!save_ || !save_->publish) return;
    save_->silent_for += deadlines.tick();
    if (save_->silent_for <= deadlines.stuck_after) return;
    refuse("a worker's part of the state did not arrive");
    conclude();
  });
}

void Checkpointer::on(const Expect& expect) {
  watch_folder();
  save_ = {expect.name, {expect.parts.begin(), expect.parts.end()}};
  attempt([&] {
    save_->folder = checkpoints_.begin(expect.name);
    save_->access = {disk().locate(save_->folder).string(), window_for(expect.parts.size())};
  });
}

void Checkpointer::on(const Publish& publish) {
  if (!save_ || save_->name != publish.name) return;
  save_->publish = publish;
  if (!publish.fault.empty()) refuse(publish.fault);
  conclude();
}

void Checkpointer::on(const Abandon& abandon) {
  if (!takes(abandon.name) || !save_->missing.contains(abandon.part)) return;
  save_->fault = "a worker that was sending its part was lost";
  conclude();
}

void Checkpointer::on(const Cancel& cancel) {
  if (save_ && save_->name == cancel.name) discard();
}

void Checkpointer::on(const Load& load) {
  const Checkpoints::Loaded loaded = checkpoints_.load();
  for (const std::string& damage : loaded.damage) {
    environment().console().warn(
        fmt::format("{}; falling back to the checkpoint of step {}", damage, loaded.step.number));
  }
  served_ = {environment().secret(), checkpoints_.folder_of(loaded.step), window_for(load.readers)};
  inventory_ = checkpoints_.inventory();
  options_.learner.send(Loaded{served_->name, inventory_});
}

void Checkpointer::on(FromClient from) {
  handle(std::move(from.message), [&]<class M>(const M& message) -> decltype(void(answer(message))) {
    from.link->send(encode(answer(message)));
  });
  if (save_) conclude();
}

void Checkpointer::on(const RunRecord& record) {
  record_ = record;
  try {
    record.write(disk(), run_.folder);
  } catch (const Error& error) {
    environment().console().warn(error.what());
  }
}

Message Checkpointer::answer(const Request& request) {
  if (serves(request.name)) return Access{disk().locate(served_->folder).string(), served_->window};
  if (takes(request.name)) return save_->access;
  return done_with_it();
}

Message Checkpointer::answer(const Want& want) {
  const auto& [file, offset, bytes, digest] = want.place;
  if (!serves(want.name) || offset < 0 || bytes < 0 || std::cmp_greater(bytes, Link::max_frame / 2))
    return done_with_it();
  Chunk chunk{want.name, want.place, Bytes(bytes)};
  disk().read_at(served_->folder / name_of(file), offset, chunk.bytes);
  return chunk;
}

Message Checkpointer::answer(const Chunk& chunk) {
  if (!takes(chunk.name)) return done_with_it();
  save_->silent_for = {};
  if (!chunk.bytes.empty()) {
    attempt([&] { disk().write_at(save_->folder / name_of(chunk.place.file), chunk.place.offset, chunk.bytes); });
  }
  return Stored{};
}

Message Checkpointer::answer(const Written& written) {
  if (takes(written.name) && save_->missing.erase(MemberId{written.part}) > 0) {
    save_->pieces.insert(save_->pieces.end(), written.pieces.begin(), written.pieces.end());
    save_->fault = written.fault;
    save_->refused = written.refused;
  }
  return done_with_it();
}

void Checkpointer::attempt(const std::function<void()>& writing) {
  try {
    writing();
  } catch (const Error& error) {
    save_->fault = error.what();
    save_->refused = dynamic_cast<const DiskError*>(&error) != nullptr;
  }
}

/// A fault that may pass, so that a save which the job cannot do without is tried again.
void Checkpointer::refuse(const std::string& fault) {
  if (!save_->fault.empty()) return;
  save_->fault = fault;
  save_->refused = true;
}

/// Ends the save, once its step is known and its parts have come or one has failed to.
void Checkpointer::conclude() {
  if (!save_->publish || (!save_->missing.empty() && save_->fault.empty())) return;
  watch_folder();
  if (save_->fault.empty()) attempt([&] { write(*save_->publish); });
  const SaveEnded ended{save_->name, save_->fault, save_->refused, inventory_};
  discard();
  options_.learner.send(ended);
}

void Checkpointer::discard() {
  attempt([&] { checkpoints_.discard(); });  // If that fails, the next save does it.
  save_.reset();
}

void Checkpointer::watch_folder() {
  if (!disk().has_lost_folder() || !disk().renew_folder()) return;
  environment().console().warn(fmt::format("the run folder, or its run.json or .lock, has been removed; saving in {}",
                                           disk().locate(run_.folder.root).string()));
  folder_renewed_ = true;
  inventory_ = {};
  if (save_) refuse("the run folder has been removed");
  options_.learner.send(FolderRenewed{});
}

void Checkpointer::write(const Publish& publish) {
  if (folder_renewed_) run_.write_files(disk(), record_);
  const FrozenTensors frozen = run_.workload->frozen(run_.job);
  keep_frozen(disk(), run_.folder, frozen);
  checkpoints_.publish(save_->name, publish.step, std::move(save_->pieces), publish.scores, publish.stopping_state);
  inventory_ = checkpoints_.inventory();  // It counts, even if an old one cannot be removed.
  checkpoints_.prune();
  inventory_ = checkpoints_.inventory();
  if (!publish.final) return;
  const Step step = run_.job.eval.stopping && inventory_.best > Step() ? inventory_.best : publish.step;
  try {
    write_model(disk(), run_.folder, step, frozen);
  } catch (const CheckpointDamage& damage) {
    throw Error(fmt::format("the {} checkpoint, {}, is damaged: {}; remove it to settle for the best of the others",
                            step == publish.step ? "last" : "best",
                            disk().locate(checkpoints_.folder_of(step)).string(), damage.what()));
  }
}

}  // namespace troupe::actors
