#pragma once

#include <set>

#include "actors/coordinator/events.hpp"
#include "actors/runtime/actor.hpp"
#include "run/run.hpp"

namespace troupe::actors {

/// Puts the workers' pieces into a checkpoint's files, and hands them back. It holds no more of a state than the chunks
/// in its mailbox, and has a thread of its own, so a slow disk holds up nothing else. Each Publish is answered by one
/// SaveEnded, unless another save is expected first. It also watches that the run folder is still there.
class Checkpointer : public Actor {
 public:
  struct Options {
    Address<SaveEnded, Loaded, FolderRenewed> learner;
  };

  Checkpointer(Mailbox& mailbox, const Run& run, Options options);

  void on(const Expect& expect);
  void on(const Publish& publish);
  void on(const Abandon& abandon);
  void on(const Cancel& cancel);
  void on(const Load& load);
  void on(FromClient from);
  void on(const RunRecord& record);

 private:
  struct Save {
    std::string name;
    std::set<MemberId> missing;  ///< The parts that are not written yet.
    Access access;
    std::filesystem::path folder;
    std::vector<FilePiece> pieces;
    std::optional<Publish> publish;
    std::string fault;
    bool refused = false;
    Duration silent_for{};
  };

  struct Served {
    std::string name;
    std::filesystem::path folder;
    int window = 1;
  };

  Disk& disk() const { return environment().disk(); }
  bool takes(const std::string& name) const { return save_ && save_->name == name && save_->fault.empty(); }
  bool serves(const std::string& name) const { return served_ && served_->name == name; }
  Message answer(const Request& request);
  Message answer(const Want& want);
  Message answer(const Chunk& chunk);
  Message answer(const Written& written);
  void attempt(const std::function<void()>& writing);
  void refuse(const std::string& fault);
  void conclude();
  void discard();
  void watch_folder();
  void write(const Publish& publish);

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
