#pragma once

#include "monitoring/readings.hpp"
#include "run/log.hpp"

namespace troupe::monitoring {

/// The log as TensorBoard reads it. Each of these begins again at step 0 and takes the place of the earlier files, so
/// the folder has each step once, whatever reads it. All of its calls throw an Error if the disk fails.
class EventFile {
 public:
  EventFile(Disk& disk, std::filesystem::path folder) : disk_(disk), folder_(std::move(folder)) {}

  void add(const LogEntry& entry);

  /// Until the first call that is `complete`, the file is a partial file that TensorBoard does not see.
  void flush(bool complete);

 private:
  void publish();

  Disk& disk_;
  std::filesystem::path folder_;
  std::filesystem::path file_ = folder_ / ".partial";
  bool published_ = false;
  std::uint64_t written_ = 0;
  std::string unwritten_;
};

}  // namespace troupe::monitoring
