#include "troupe/data/detail/tables/faults.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail::csv {

void Faults::add(std::uint32_t line, std::string subject, std::string value, std::string cause) {
  constexpr std::size_t most_kinds = 40;
  constexpr std::size_t most_others = 10;
  ++count_;
  const auto alike =
      std::ranges::find_if(kinds_, [&](const Kind& kind) { return kind.subject == subject && kind.cause == cause; });
  if (alike != kinds_.end()) {
    if (alike->line == line || alike->count++ > most_others) return;
    alike->others.push_back(
        fmt::format("{} {}{}{}", places_ == Places::rows ? "row" : "line", line, value.empty() ? "" : " ", value));
  } else if (kinds_.size() < most_kinds) {
    kinds_.push_back({line, std::move(subject), std::move(value), std::move(cause)});
  } else {
    ++untold_;
  }
}

void Faults::refuse() const {
  std::vector<Kind> kinds = kinds_;
  std::ranges::stable_sort(kinds, {}, &Kind::line);
  std::vector<std::string> lines;
  for (Kind& kind : kinds) {
    const std::string place = places_ == Places::lines ? fmt::format("{}:", kind.line)
                              : kind.line > 0          ? fmt::format(" row {}:", kind.line)
                                                       : "";
    lines.push_back(fmt::format("{}:{} {}{}{}", origin_, place, kind.subject, kind.value, kind.cause));
    const std::size_t more = kind.count - 1 - kind.others.size();
    if (more > 0) kind.others.push_back(fmt::format("and {} more", more));
    if (!kind.others.empty()) lines.push_back(fmt::format("  likewise: {}", fmt::join(kind.others, ", ")));
  }
  if (untold_ > 0) lines.push_back(fmt::format("{}: has {} more faults", origin_, untold_));
  throw InputError(fmt::format("{}", fmt::join(lines, "\n")));
}

}  // namespace troupe::detail::csv
