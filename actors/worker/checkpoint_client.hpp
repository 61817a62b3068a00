#pragma once

#include <deque>

#include "actors/runtime/actor.hpp"
#include "actors/worker/events.hpp"
#include "actors/worker/worker_stats.hpp"

namespace troupe::actors {

/// Moves batches of pieces between a worker and a checkpoint's files, on a thread and a link of its own, so that
/// neither votes nor steps wait behind them. If it shares the coordinator's disk, it reads and writes the files itself.
/// When the link fails, it dials again and goes on, until the transfer is done, refused or replaced.
class CheckpointClient : public Actor {
 public:
  struct Options {
    Endpoint coordinator;
    std::string token;
    bool shares_disk = false;
    WorkerStats* stats = nullptr;
    Address<Fetched> worker;
    ToCoordinator learner;
  };

  CheckpointClient(Mailbox& mailbox, Options options) : Actor(mailbox), options_(std::move(options)) {}

  void on(const Upload& upload);
  void on(const Download& download);
  void on(PieceBatch batch);
  void on(const EndOfBatches& end);
  void on(const LinkOpened& opened);
  void on(const LinkReceived& received);
  void on(const LinkClosed& closed);

 private:
  /// As much of a piece as travels in one frame.
  struct Slice {
    FilePiece place;
    std::span<std::byte> memory;
    bool ends_batch = false;
  };

  struct Transfer {
    std::string name;
    Deadlines deadlines;
    std::optional<Generation> downloads_for;
    Written written;        ///< Of an upload, so far.
    bool complete = false;  ///< It has all its batches.
    std::optional<Access> access;
    std::deque<PieceBatch> batches;
    std::deque<Slice> slices;  ///< Of those, unless the disk is shared.

    // Of the link
    bool admitted = false;
    std::size_t unanswered = 0;
    bool reported = false;
    Duration silent_for{};
  };

  void begin(Transfer transfer);
  void inspect(PieceBatch& batch);
  void advance();
  void use_disk(PieceBatch& batch);
  void answered(ByteView bytes);
  void finish_batch();
  void fail(const std::string& fault, bool refused);
  void watch(std::int64_t transfer);
  void hang_up();
  void end();

  Options options_;
  std::optional<Transfer> transfer_;
  std::int64_t transfers_ = 0;
  std::shared_ptr<Link> link_;
};

}  // namespace troupe::actors
