#include "run/run_path.hpp"

#include <charconv>

#include "run/checkpoints.hpp"

namespace troupe::run {

RunPath RunPath::of(const std::filesystem::path& path) {
  constexpr std::string_view start = "step-";
  std::error_code absent;
  const std::filesystem::path real = std::filesystem::canonical(path, absent);
  const RunFolder above{real.parent_path().parent_path()};
  const std::string name = real.filename();
  Step step;
  if (name.starts_with(start)) std::from_chars(name.data() + start.size(), name.data() + name.size(), step.number);
  if (step > Step() && real_disk().size(above.record()) &&
      Checkpoints(real_disk(), above, {}).folder_of(step) == real) {
    return {above, step};
  }
  return {{path}, {}};
}

}  // namespace troupe::run
