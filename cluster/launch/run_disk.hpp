#pragma once

#include <memory>
#include <mutex>

#include "run/run_folder.hpp"

namespace troupe::cluster {

/// The disk of a running job. It holds the run folder's lock, and reaches that folder wherever it is moved, so the job
/// never touches another that takes its name. It takes only paths within the folder. Any thread may use it.
class RunDisk final : public run::Disk {
 public:
  /// Creates the folder. Throws an InputError if that fails, or if a job is running in it.
  explicit RunDisk(run::RunFolder folder);

  std::optional<std::uint64_t> size(const Path& file) override;
  run::Bytes read(const Path& file, std::uint64_t offset, std::uint64_t count) override;
  void write(const Path& file, std::uint64_t keep, run::ByteView bytes) override;
  void read_at(const Path& file, std::uint64_t offset, std::span<std::byte> into) override;
  void write_at(const Path& file, std::uint64_t offset, run::ByteView bytes) override;
  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) override;
  void sync(const Path& path) override;
  void rename(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  void make_folder(const Path& folder) override;
  std::vector<std::string> list(const Path& folder) override;

  Path locate(const Path& path) override;
  bool has_lost_folder() override;

  /// It is made beside the old one or else among the temporary files, and never under the old name, which whoever
  /// removed it may want for another job.
  bool renew_folder() override;

 private:
  class Place;

  std::shared_ptr<Place> place() const;
  Path within(const Path& root, const Path& path) const;

  template <class Call>
  auto reach(const Path& path, const Call& call);

  run::RunFolder folder_;
  mutable std::mutex mutex_;
  std::shared_ptr<Place> place_;
  Path first_location_;
};

}  // namespace troupe::cluster
