// Preloaded into a job, this makes the flush of each checkpoint's model take SLOW_DISK_SECONDS longer.

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

namespace {

int slowly(const char* function, int file) {
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), ignored);
  const char* const seconds = std::getenv("SLOW_DISK_SECONDS");
  if (seconds != nullptr && path.find("/checkpoints/") != std::string::npos &&
      path.find("model.safetensors") != std::string::npos) {
    std::this_thread::sleep_for(std::chrono::seconds(std::stoi(seconds)));
  }
  return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, function))(file);
}

}  // namespace

extern "C" int fsync(int fd) { return slowly("fsync", fd); }
extern "C" int fdatasync(int fildes) { return slowly("fdatasync", fildes); }
