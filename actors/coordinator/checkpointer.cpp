#include "actors/coordinator/checkpointer.hpp"

#include <fmt/format.h>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

void send_home(Link& courier) { courier.send(encode(Outcome{.message = "the coordinator is done with this parcel"})); }

}  // namespace

Checkpointer::Checkpointer(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox),
      run_(run),
      options_(std::move(options)),
      checkpoints_(environment().disk(), run.folder, run.retention) {
  every(run.deadlines().tick(), [this, deadlines = run.deadlines()] {
    if (!save_ || !save_->publish) return;
    save_->silent_for += deadlines.tick();
    if (save_->silent_for > deadlines.stuck_after) fail("the worker's state did not arrive");
  });
}

void Checkpointer::on(const Expect& expect) { save_ = {expect.parcel}; }

void Checkpointer::on(const Publish& publish) {
  if (!save_ || save_->name != publish.parcel) return;
  save_->publish = publish;
  if (!publish.fault.empty()) save_->fault = publish.fault;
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
  options_.learner.send(Loaded{served_->name, checkpoints_.inventory()});
}

void Checkpointer::on(FromCourier from) {
  handle(
      std::move(from.message),
      Match{[&](const Offer& offer) { on(from.link, offer); }, [&](const Chunk& chunk) { on(from.link, chunk); },
            [&](const Request& request) { on(from.link, request); }, [&](const Want& want) { on(from.link, want); }});
}

void Checkpointer::on(const RunRecord& record) {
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
  Save save = std::move(*save_);
  save_.reset();
  try {
    if (save.fault.empty()) write(*save.publish, *save.parcel);
  } catch (const Error& error) {
    save.fault = error.what();
  }
  const SaveEnded ended{save.name, save.fault, checkpoints_.inventory()};
  options_.metrics.send(ended);
  options_.learner.send(ended);
}

void Checkpointer::write(const Publish& publish, ByteView parcel) {
  checkpoints_.write(publish.step, parcel, publish.scores, publish.standing);
  checkpoints_.prune();
  if (!publish.final) return;
  const Step best = run_.job.eval.stopping ? checkpoints_.inventory().best : Step();
  const Bytes earlier = best == Step() || best == publish.step ? Bytes() : read_best(best);
  environment().disk().replace(run_.folder.model(), files_of(earlier.empty() ? parcel : ByteView(earlier)).model);
}

Bytes Checkpointer::read_best(Step step) const {
  try {
    return checkpoints_.read(step);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the best checkpoint, {}, is damaged: {}; remove it to settle for the best of the others",
                            checkpoints_.folder_of(step).string(), error.what()));
  }
}

}  // namespace troupe::actors
