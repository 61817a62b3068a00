#pragma once

#include "actors/coordinator/events.hpp"
#include "actors/parcel.hpp"
#include "actors/runtime/actor.hpp"
#include "run/run.hpp"

namespace troupe::actors {

/// Takes parcels from clients and writes them as checkpoints, and hands checkpoints back. It has a thread of its own,
/// so a slow disk holds up nothing else. Each Publish is answered by one SaveEnded, unless another parcel is expected
/// first. It also watches that the run folder is still there.
class Checkpointer : public Actor {
 public:
  struct Options {
    Address<SaveEnded, Loaded, FolderRenewed> learner;
    Address<Publish, SaveDelayed, SaveEnded> metrics;
  };

  Checkpointer(Mailbox& mailbox, const Run& run, Options options);

  void on(const Expect& expect);
  void on(const Publish& publish);
  void on(const Abandon& abandon);
  void on(const Load& load);
  void on(FromClient from);
  void on(const RunRecord& record);

 private:
  struct Save {
    std::string name;
    std::shared_ptr<Link> link;
    std::optional<IncomingParcel> incoming;
    std::optional<Bytes> parcel;
    std::optional<Publish> publish;
    std::string fault;
    Duration silent_for{};
    std::optional<Time> refused_at;  ///< By the disk, for the first time.
  };

  struct Served {
    std::string name;
    Bytes parcel;
    std::shared_ptr<Link> link;
  };

  void on(const std::shared_ptr<Link>& link, const Offer& offer);
  void on(const std::shared_ptr<Link>& link, const Chunk& chunk);
  void on(const std::shared_ptr<Link>& link, const Request& request);
  void on(const std::shared_ptr<Link>& link, const Want& want);
  void fail(const std::string& fault);
  void conclude();
  bool try_again(const std::string& fault);
  void watch_folder();
  void write(const Publish& publish, ByteView parcel);
  Bytes read_best(Step step) const;

  const Run& run_;
  Options options_;
  Checkpoints checkpoints_;
  Checkpoints::Inventory inventory_;  ///< The latest that could be taken.
  RunRecord record_;
  bool folder_renewed_ = false;
  std::optional<Save> save_;
  std::optional<Served> served_;
};

}  // namespace troupe::actors
