// libFuzzer's entry points. `troupe_fuzz` lists the targets. `troupe_fuzz --NAME ARGUMENT...` fuzzes one, and first
// writes its seeds into ./seeds/NAME; libFuzzer takes the arguments, and passes over those with two dashes.

#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.hpp"

namespace {

troupe::fuzz::Target chosen;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::string_view flag = *argc > 1 ? (*argv)[1] : "";
  for (const auto& target : troupe::fuzz::targets()) {
    if (flag == fmt::format("--{}", target.name)) chosen = target;
  }
  if (chosen.name.empty()) {
    for (const auto& target : troupe::fuzz::targets()) fmt::print("{}\n", target.name);
    std::exit(flag.empty() ? 0 : 2);
  }
  const auto folder = std::filesystem::path("seeds") / chosen.name;
  std::filesystem::create_directories(folder);
  for (int number = 0; const std::string& seed : chosen.seeds()) {
    std::ofstream(folder / std::to_string(number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen.accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
