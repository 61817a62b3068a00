#include "actors/coordinator/checkpointer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "run/final_model.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

constexpr std::chrono::seconds longest_pause_between_tries{10};

void send_home(Link& client) { client.send(encode(Outcome{.message = "the coordinator is done with this parcel"})); }

}  // namespace

Checkpointer::Checkpointer(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox),
      run_(run),
      options_(std::move(options)),
      checkpoints_(environment().disk(), run.folder, run.retention),
      inventory_(run.checkpoints),
      record_(run.record) {
  every(run.deadlines().tick(), [this, deadlines = run.deadlines()] {
    watch_folder();
    if (!save_ || !save_->publish) return;
    save_->silent_for += deadlines.tick();
    if (save_->silent_for > deadlines.stuck_after) fail("the worker's state did not arrive");
  });
}

void Checkpointer::on(const Expect& expect) { save_ = {expect.parcel}; }

void Checkpointer::on(const Publish& publish) {
  if (!save_ || save_->name != publish.parcel) return;
  save_->publish = publish;
  conclude();
}

void Checkpointer::on(const Abandon& abandon) {
  if (save_ && save_->name == abandon.parcel && !save_->parcel) fail("the worker that was sending it was lost");
}

void Checkpointer::on(const Load& /*load*/) {
  Checkpoints::Loaded loaded = checkpoints_.load();
  for (const std::string& damage : loaded.damage) {
    environment().console().warn(
        fmt::format("{}; falling back to the checkpoint of step {}", damage, loaded.step.number));
  }
  served_ = {environment().secret(), std::move(loaded.parcel)};
  inventory_ = checkpoints_.inventory();
  options_.learner.send(Loaded{served_->name, inventory_});
}

void Checkpointer::on(FromClient from) {
  handle(
      std::move(from.message),
      Match{[&](const Offer& offer) { on(from.link, offer); }, [&](const Chunk& chunk) { on(from.link, chunk); },
            [&](const Request& request) { on(from.link, request); }, [&](const Want& want) { on(from.link, want); }});
}

void Checkpointer::on(const RunRecord& record) {
  record_ = record;
  try {
    record.write(environment().disk(), run_.folder);
  } catch (const Error& error) {
    environment().console().warn(error.what());
  }
}

void Checkpointer::on(const std::shared_ptr<Link>& link, const Offer& offer) {
  if (!save_ || save_->name != offer.parcel || save_->parcel) return send_home(*link);
  save_->link = link;
  if (!offer.fault.empty()) return fail(offer.fault);
  try {
    check_parcel_size(offer.size, run_.workload->outline());
    save_->incoming.emplace(offer.size, remote<Address<Want>>(link));
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Checkpointer::on(const std::shared_ptr<Link>& link, const Chunk& chunk) {
  if (!save_ || save_->link != link || !save_->incoming) return;
  save_->silent_for = {};
  try {
    save_->incoming->add(chunk);
  } catch (const Error& error) {
    return fail(error.what());
  }
  if (!save_->incoming->whole()) return;
  save_->parcel = std::exchange(save_->incoming, {})->take();
  send_home(*link);
  conclude();
}

void Checkpointer::on(const std::shared_ptr<Link>& link, const Request& request) {
  if (!served_ || served_->name != request.parcel) return send_home(*link);
  served_->link = link;
  link->send(encode(Offer{request.parcel, served_->parcel.size()}));
}

void Checkpointer::on(const std::shared_ptr<Link>& link, const Want& want) {
  if (!served_ || served_->link != link) return;
  Chunk chunk = chunk_of(served_->parcel, want);
  if (want.offset + chunk.bytes.size() >= served_->parcel.size()) served_.reset();
  link->send(encode(std::move(chunk)));
}

void Checkpointer::fail(const std::string& fault) {
  save_->fault = fault;
  save_->incoming.reset();
  if (save_->link) send_home(*save_->link);
  conclude();
}

/// Ends the save, once its step is known and its parcel has come or failed to.
void Checkpointer::conclude() {
  if (!save_->publish || (!save_->parcel && save_->fault.empty())) return;
  watch_folder();
  std::string refusal = save_->publish->fault;  // By the disk.
  try {
    if (save_->fault.empty() && refusal.empty()) write(*save_->publish, *save_->parcel);
  } catch (const DiskError& error) {
    refusal = error.what();
  } catch (const Error& error) {
    save_->fault = error.what();
  }
  if (save_->fault.empty() && !refusal.empty()) {
    if (try_again(refusal)) return;
    save_->fault = refusal;
  }
  const SaveEnded ended{save_->name, save_->fault, inventory_};
  save_.reset();
  options_.metrics.send(ended);
  options_.learner.send(ended);
}

/// Keeps the parcel of a vital save, and sends its Publish round once more, since the log has to be on disk first.
bool Checkpointer::try_again(const std::string& fault) {
  if (!save_->publish->vital) return false;
  if (!save_->refused_at) {
    save_->refused_at = now();
    options_.metrics.send(SaveDelayed{fault});
  }
  const Deadlines deadlines = run_.deadlines();
  const Duration waited = now() - *save_->refused_at;
  if (waited >= deadlines.patience) return false;
  Publish publish = *std::exchange(save_->publish, {});
  publish.fault.clear();
  const Duration pause = std::clamp<Duration>(waited / 4, deadlines.tick(), longest_pause_between_tries);
  after(std::min(pause, deadlines.patience - waited),
        [this, publish = std::move(publish)] { options_.metrics.send(publish); });
  return true;
}

void Checkpointer::watch_folder() {
  Disk& disk = environment().disk();
  if (!disk.has_lost_folder() || !disk.renew_folder()) return;
  environment().console().warn(fmt::format("the run folder, or its run.json or .lock, has been removed; saving in {}",
                                           disk.locate(run_.folder.root).string()));
  folder_renewed_ = true;
  inventory_ = {};
  options_.learner.send(FolderRenewed{});
}

void Checkpointer::write(const Publish& publish, ByteView parcel) {
  if (folder_renewed_) run_.write_files(environment().disk(), record_);
  checkpoints_.write(publish.step, parcel, publish.scores, publish.stopping_state);
  inventory_ = checkpoints_.inventory();  // It counts, even if an old one cannot be removed.
  checkpoints_.prune();
  inventory_ = checkpoints_.inventory();
  if (!publish.final) return;
  const Step best = run_.job.eval.stopping ? inventory_.best : Step();
  const Bytes earlier = best == Step() || best == publish.step ? Bytes() : read_best(best);
  write_model(environment().disk(), run_.folder, earlier.empty() ? files_of(parcel).model : ByteView(earlier));
}

Bytes Checkpointer::read_best(Step step) const {
  try {
    return checkpoints_.read_model(step);
  } catch (const CheckpointDamage& damage) {
    throw Error(fmt::format("the best checkpoint, {}, is damaged: {}; remove it to settle for the best of the others",
                            environment().disk().locate(checkpoints_.folder_of(step)).string(), damage.what()));
  }
}

}  // namespace troupe::actors
