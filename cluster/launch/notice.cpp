#include "cluster/launch/notice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::cluster {

using namespace actors;

Notice::Notice(const RunFolder& folder, const SlurmTask& task) : folder_(folder.root / ".slurm"), name_(task.step) {}

void Notice::invite(const Endpoint& coordinator, const std::string& token) {
  try {
    real_disk().remove(folder_);
    post(WorkerConfig{.coordinator = to_string(coordinator), .token = token});
    folder_ = run_.emplace(folder_.parent_path()).path() / folder_.filename();
  } catch (const std::exception& cause) {
    throw InputError(fmt::format("cannot use {} as the run folder: {}", folder_.parent_path().string(), cause.what()));
  }
}

void Notice::close(const Outcome& outcome) const {
  try {
    post(outcome);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the other tasks have deadlines of their own.
  }
}

void Notice::post(const Message& message) const {
  std::filesystem::create_directories(folder_);
  std::filesystem::permissions(folder_, std::filesystem::perms::owner_all);
  real_disk().replace(folder_ / name_, encode(message));
  // The folder has hidden it so far. This is for copies of the file.
  std::filesystem::permissions(folder_ / name_,
                               std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
}

std::optional<Message> Notice::read() const {
  try {
    // NFS remembers for a minute that a name was not there, unless its folder is opened.
    real_disk().list(folder_.parent_path());
    if (std::ranges::count(real_disk().list(folder_), name_) == 0) return std::nullopt;
    return decode(real_disk().read_all(folder_ / name_));
  } catch (const Error&) {  // On NFS a read fails if the file is replaced meanwhile. The next will not.
    return std::nullopt;
  }
}

std::optional<Outcome> Notice::outcome() const {
  const auto message = read();
  return message && std::holds_alternative<Outcome>(*message) ? std::optional(std::get<Outcome>(*message))
                                                              : std::nullopt;
}

}  // namespace troupe::cluster
