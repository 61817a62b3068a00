#include "troupe/core/detail/cuda_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// Never unloaded: CUDA's own threads and exit handlers outlive any owner that we could give it.
void* load_module() {
  Dl_info self{};
  ensure(dladdr(reinterpret_cast<void*>(&cuda_module_symbol), &self) != 0, "libtroupe can find its own file");
  const auto path = std::filesystem::path(self.dli_fname).parent_path() / "libtroupe_cuda.so";
  if (!std::filesystem::exists(path)) {
    throw InputError("this build has no CUDA back end; build Troupe where the CUDA toolkit, cuDNN and NCCL are found");
  }
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw InputError(fmt::format("the CUDA back end cannot be loaded: {}", dlerror()));
  return module;
}

}  // namespace

void* cuda_module_symbol(const char* name) {
  static void* const module = load_module();
  void* const symbol = dlsym(module, name);
  if (symbol == nullptr) throw Error(fmt::format("the CUDA module is of another build: it lacks {}", name));
  return symbol;
}

}  // namespace troupe::detail
