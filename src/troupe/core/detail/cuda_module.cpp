#include "troupe/core/detail/cuda_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

std::filesystem::path module_path() {
  Dl_info self{};
  ensure(dladdr(reinterpret_cast<void*>(&cuda_module_symbol), &self) != 0, "libtroupe can find its own file");
  return std::filesystem::path(self.dli_fname).parent_path() / "libtroupe_cuda.so";
}

/// A device file of a GPU, which a cgroup or its owner has not put out of reach.
bool is_granted_gpu(const std::filesystem::path& file) {
  if (fnmatch("nvidia[0-9]*", file.filename().c_str(), 0) != 0) return false;
  return access(file.c_str(), R_OK | W_OK) == 0;
}

/// Never unloaded: CUDA's own threads and exit handlers outlive any owner that we could give it.
void* load_module() {
  const auto path = module_path();
  if (!std::filesystem::exists(path)) {
    throw InputError("this build has no CUDA back end; build Troupe where the CUDA toolkit, cuDNN and NCCL are found");
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    throw InputError(
        fmt::format("the CUDA back end cannot be loaded: {}; it needs NVIDIA's libraries of the CUDA version that it "
                    "was built for, in LD_LIBRARY_PATH or from a PyTorch for that version",
                    dlerror()));
  }
  return module;
}

}  // namespace

bool gpu_is_expected() {
  if (const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view list = visible;
    if (list.empty() || list.starts_with('-') || list == "NoDevFiles") return false;  // The last is Slurm's.
  }
  std::error_code absent;
  const std::filesystem::directory_iterator files("/dev", absent);
  return std::filesystem::exists(module_path(), absent) && std::any_of(begin(files), end(files), is_granted_gpu);
}

void* cuda_module_symbol(const char* name) {
  static void* const module = load_module();
  void* const symbol = dlsym(module, name);
  if (symbol == nullptr) throw Error(fmt::format("the CUDA module is of another build: it lacks {}", name));
  return symbol;
}

}  // namespace troupe::detail
