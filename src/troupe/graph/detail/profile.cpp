#include "troupe/graph/detail/profile.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::detail {
namespace {

constexpr int warm_up_runs = 4;
constexpr int timed_runs = 8;

}  // namespace

Profile::Profile(Backend& backend, const Program& program) : program_(program), times_(program.instructions.size()) {
  for (std::size_t i = 0; i <= times_.size(); ++i) events_.push_back(backend.make_event());
}

void Profile::collect(int begin, int end) {
  for (int i = begin; i < end && runs_ >= warm_up_runs; ++i) times_[i] += events_[i + 1]->since(*events_[i]);
  if (end == std::ssize(times_) && ++runs_ == warm_up_runs + timed_runs) print();
}

void Profile::print() const {
  struct Row {
    double microseconds = 0;
    int calls = 0;
  };
  std::map<std::string, Row> by_kernel;
  double total = 0;
  for (std::size_t i = 0; i < times_.size(); ++i) {
    Row& row = by_kernel[describe(program_.instructions[i])];
    const double microseconds = std::chrono::duration<double, std::micro>(times_[i]).count() / timed_runs;
    row = {row.microseconds + microseconds, row.calls + 1};
    total += microseconds;
  }
  std::vector<std::pair<std::string, Row>> rows(by_kernel.begin(), by_kernel.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.microseconds; });
  std::string table = fmt::format("profile: {:10.1f} us in {} kernels\n", total, times_.size());
  for (const auto& [kernel, row] : rows) {
    table += fmt::format("profile: {:10.1f} us {:5.1f}% {:4} x {}\n", row.microseconds, 100 * row.microseconds / total,
                         row.calls, kernel);
  }
  fmt::print(stderr, "{}", table);
}

}  // namespace troupe::detail
