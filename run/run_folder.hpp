#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "run/disk.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe::run {

struct RunFolder {
  std::filesystem::path root;

  /// What people call the run.
  std::string name() const;

  std::filesystem::path job() const { return root / "job.toml"; }
  std::filesystem::path record() const { return root / "run.json"; }
  std::filesystem::path quantized_record() const { return root / "quantized.json"; }  ///< In place of run.json.
  std::filesystem::path log() const { return root / "log.jsonl"; }
  std::filesystem::path status() const { return root / "status.json"; }
  std::filesystem::path checkpoints() const { return root / "checkpoints"; }
  std::filesystem::path model() const { return root / "model.safetensors"; }
  std::filesystem::path model_digest() const { return root / "model.sha256"; }
  std::filesystem::path model_index() const { return root / "model.safetensors.index.json"; }
  std::filesystem::path frozen() const { return root / "frozen.safetensors"; }
  std::filesystem::path frozen_record() const { return root / "frozen.json"; }
  std::filesystem::path preparation() const { return root / "preparation.json"; }
  std::filesystem::path published() const { return root / "published.json"; }
  std::filesystem::path learnt() const { return root / "learnt.bin"; }
  std::filesystem::path report() const { return root / "report.html"; }
  std::filesystem::path mistakes() const { return root / "mistakes.json"; }
  std::filesystem::path tensorboard() const { return root / "tensorboard"; }
  std::filesystem::path trace() const { return root / "trace.json"; }
  std::filesystem::path lock() const { return root / ".lock"; }
  std::filesystem::path stop_request() const { return root / ".stop"; }

  /// There while a job cannot save. It is empty, so it can tell that on a disk too full for status.json.
  std::filesystem::path unsaved_mark() const { return root / ".unsaved"; }
};

/// The checkpoint of another run that a run has gone on from.
struct RunOrigin {
  std::string folder;  ///< Where that run was then.
  std::string run;     ///< Its id.
  Step step;
  std::map<std::string, std::string> earlier;  ///< Its value of each key that has changed; empty if it had none.

  // As --from and --best have named it, so that the same command is known again after that folder has gone.
  std::string path;
  bool best = false;

  /// As in "step 500 of /runs/a".
  std::string describe() const;
};

/// run.json: what stays the same through all of a run's starts.
struct RunRecord {
  std::string id;
  std::int64_t starts = 0;
  std::uint64_t data = 0;                    ///< The fingerprint.
  std::map<std::string, std::string> model;  ///< The type of each tensor.
  std::string arithmetic;                    ///< This and `threads` are those of an exact run's first worker.
  int threads = 0;
  std::string build;                       ///< That of the latest start.
  std::map<std::string, std::string> job;  ///< The keys that may not change. People do edit job.toml.

  std::optional<std::uint64_t> frozen;  ///< The fingerprint of the frozen parameters. Troupe 0.1 recorded none.
  Job::Sharding sharding;               ///< That of the latest start, once it is settled.
  std::optional<RunOrigin> origin;

  /// Nothing if the file is not there. Throws an InputError if it is damaged.
  static std::optional<RunRecord> read(Disk& disk, const RunFolder& folder);
  void write(Disk& disk, const RunFolder& folder) const;
};

/// status.json.
struct Status {
  enum class State : std::uint8_t {
    starting,
    training,
    recovering,
    waiting,
    stopping,
    stopped,
    finished,
    failed,
    interrupted,  ///< Never in the file: what a reader makes of a live state whose coordinator is gone.
  };

  struct Worker {
    int slot = 0;
    std::string host;
    int pid = 0;
    std::string device;
  };

  State state = State::starting;
  Step step;
  Step last_step;
  int pid = 0;
  std::string coordinator;
  std::string metrics;
  std::vector<Worker> workers;
  std::string message;  ///< How the job ended, or why it cannot save.

  bool live() const { return state < State::stopped; }

  /// Nothing if the file is not there or is damaged.
  static std::optional<Status> read(Disk& disk, const RunFolder& folder);
  std::string to_json() const;
};

std::string_view name_of(Status::State state);

}  // namespace troupe::run
