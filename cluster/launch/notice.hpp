#pragma once

#include "cluster/launch/open_folder.hpp"
#include "cluster/launch/slurm.hpp"
#include "run/run_folder.hpp"

namespace troupe::cluster {

/// A file in the run folder, which only its owner can read, by which Slurm's first task tells the others where the
/// coordinator is and what its token is; and later, in place of those, how the job has ended.
class Notice {
 public:
  Notice(const run::RunFolder& folder, const SlurmTask& task);

  /// Also removes the notices of earlier starts, so the folder must be free. From then on it follows the folder.
  void invite(const actors::Endpoint& coordinator, const std::string& token);

  /// Does not throw, since that would hide the outcome.
  void close(const actors::Outcome& outcome) const;

  /// A WorkerConfig with the coordinator and the token, or an Outcome; nothing before either has been posted.
  std::optional<actors::Message> read() const;

  /// Nothing while the job runs.
  std::optional<actors::Outcome> outcome() const;

 private:
  void post(const actors::Message& message) const;

  std::optional<OpenFolder> run_;
  std::filesystem::path folder_;
  std::string name_;
};

}  // namespace troupe::cluster
