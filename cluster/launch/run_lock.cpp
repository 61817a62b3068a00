#include "cluster/launch/run_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <thread>

#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void refuse(const run::RunFolder& folder) {
  throw InputError(
      fmt::format("{0} is in use: a job is already running there. End it with `troupe stop {0}`, or train "
                  "into another folder",
                  folder.root.string()));
}

}  // namespace

RunLock::RunLock(const run::RunFolder& folder) {
  std::error_code fault;
  std::filesystem::create_directories(folder.root, fault);
  if (!fault) file_ = run::Descriptor(open(folder.lock().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file_.valid()) {
    throw InputError(fmt::format("cannot use {} as the run folder: {}", folder.root.string(),
                                 fault ? fault.message() : std::generic_category().message(errno)));
  }
  // Any other error means a file system without locks, where the job must still run.
  struct flock whole{.l_type = F_WRLCK};
  if (fcntl(file_.get(), F_OFD_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES)) refuse(folder);
}

bool RunLock::is_gone_from(const run::RunFolder& folder) const {
  struct stat named{};
  struct stat held{};
  if (stat(folder.lock().c_str(), &named) != 0 || fstat(file_.get(), &held) != 0) {
    return errno == ENOENT || errno == ESTALE;  // The second is how NFS says it.
  }
  return named.st_ino != held.st_ino;
}

bool RunLock::is_held(const run::RunFolder& folder) {
  const run::Descriptor file(open(folder.lock().c_str(), O_RDONLY | O_CLOEXEC));
  struct flock whole{.l_type = F_RDLCK};
  return file.valid() && fcntl(file.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

void RunLock::expect_free(const run::RunFolder& folder) {
  const auto deadline = std::chrono::steady_clock::now() + 500ms;
  while (is_held(folder)) {
    if (std::chrono::steady_clock::now() > deadline) refuse(folder);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace troupe::cluster
