#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "cli/spinning.hpp"
#include "troupe/jobs/builtin.hpp"
#include "troupe/train/main.hpp"

int main(int argc, char** argv) {
  // These commands compute in this process, whose OpenMP has read its settings already.
  constexpr std::array<std::string_view, 4> computing{"chat", "eval", "generate", "predict"};
  if (argc > 1 && std::ranges::count(computing, argv[1]) > 0 && troupe::cli::limit_spinning("3000")) {
    std::error_code goes_on_as_it_is;
    execv(std::filesystem::read_symlink("/proc/self/exe", goes_on_as_it_is).c_str(), argv);
  }
  return troupe::main(argc, argv, troupe::jobs::builtin_task);
}
