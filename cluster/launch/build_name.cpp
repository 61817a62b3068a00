#include "cluster/launch/build_name.hpp"

#include <dlfcn.h>

#include "actors/runtime/real/children.hpp"
#include "run/bytes.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

std::string digest_of(const char* file) {
  return run::sha256(detail::MappedFile(file, detail::MappedFile::Access::whole).bytes());
}

}  // namespace

std::string build_name() {
  Dl_info library{};
  detail::ensure(dladdr(reinterpret_cast<void*>(&digest_of), &library) != 0, "this code lies in a file");
  if (const std::string& name = actors::worker_program().name; !name.empty())
    return digest_of(library.dli_fname).substr(0, 12) + " with " + name;
  return run::sha256(run::bytes_of(digest_of("/proc/self/exe") + digest_of(library.dli_fname))).substr(0, 12);
}

}  // namespace troupe::cluster
