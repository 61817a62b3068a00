#include "troupe/data/detail/tables/sides.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// The class by which each row is held out. Of several it is the rarest, which chance would most likely leave on one
/// side.
std::vector<std::int64_t> strata_of(const Targets& targets, std::span<const std::int64_t> counts) {
  std::vector<std::int64_t> strata(targets.rows(), data::Identity::no_class);
  for (std::size_t row = 0; row < strata.size(); ++row) {
    const std::span<const std::uint32_t> classes = targets.classes_of(row);
    if (!classes.empty()) strata[row] = std::ranges::min(classes, {}, [&](std::uint32_t one) { return counts[one]; });
  }
  return strata;
}

/// A digest for each row. Spellings of one name, such as "Ann" and "ANN", are one group.
std::vector<std::uint64_t> read_groups(const Numbers& numbers, const std::string& name) {
  const Table& table = numbers.table();
  const std::size_t column = table.column(name);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (!numbers.conventions().is_missing(table.cell(row, column))) continue;
    table.report(row, column, "but with data.group each row needs a group; fill it in or remove the row");
  }
  table.refuse_faults();
  return Column{.name = name}.key_digests(table, numbers.conventions());
}

struct RowGroup {
  std::vector<std::size_t> rows;
  std::int64_t stratum = 0;  ///< That of its rows, if they agree.
};

/// By stratum, and within each in an order that follows from the groups' names alone.
std::map<std::uint64_t, std::vector<RowGroup>> groups_in_turn(std::span<const std::uint64_t> names,
                                                              std::span<const std::int64_t> strata) {
  std::map<std::uint64_t, RowGroup> groups;
  for (std::size_t row = 0; row < names.size(); ++row) {
    RowGroup& group = groups[names[row]];
    group.stratum = group.rows.empty() || group.stratum == strata[row] ? strata[row] : data::Identity::no_class;
    group.rows.push_back(row);
  }
  std::map<std::uint64_t, std::vector<RowGroup>> turns;
  for (auto& [name, group] : groups) turns[derive(0, group.stratum)].push_back(std::move(group));
  return turns;
}

/// Takes a group's rows from the `counts` of training rows, unless a class would have none left.
bool take_if_spare(const RowGroup& group, const Targets& targets, std::vector<std::int64_t>& counts) {
  std::map<std::uint32_t, std::int64_t> own;
  for (const std::size_t row : group.rows) {
    for (const std::uint32_t number : targets.classes_of(row)) ++own[number];
  }
  if (std::ranges::any_of(own, [&](const auto& entry) { return entry.second == counts[entry.first]; })) return false;
  for (const auto& [number, count] : own) counts[number] -= count;
  return true;
}

Split hold_out_by_group(const Copies& copies, const Targets& targets, std::vector<std::int64_t> counts,
                        const std::string& name, double fraction) {
  const Table& table = copies.numbers().table();
  const auto turns = groups_in_turn(read_groups(copies.numbers(), name), strata_of(targets, counts));
  std::vector<bool> is_held(table.rows());
  std::size_t held = 0;
  const auto try_to_hold = [&](const RowGroup& group) {
    if (group.rows.size() == table.rows() || !take_if_spare(group, targets, counts)) return false;
    for (const std::size_t row : group.rows) is_held[row] = true;
    ++held;
    return true;
  };
  std::vector<const RowGroup*> all;
  double owed = 0;  // What one stratum cannot give, the next does.
  for (const auto& [order, groups] : turns) {
    for (const RowGroup& group : groups) owed += fraction * static_cast<double>(group.rows.size());
    for (const RowGroup& group : groups) {
      all.push_back(&group);
      const auto rows = static_cast<double>(group.rows.size());
      const bool is_last = held + 1 == all.size() && &group == &turns.rbegin()->second.back();
      if (rows <= 2 * owed && !is_last && try_to_hold(group)) owed -= rows;
    }
  }
  std::ranges::stable_sort(all, {}, [](const RowGroup* group) { return group->rows.size(); });
  if (held == 0 && std::ranges::none_of(all, [&](const RowGroup* group) { return try_to_hold(*group); })) {
    table.refuse_header(
        fmt::format("no group of column {} can be held out, since {}; name another column in data.group", shown(name),
                    all.size() == 1 ? "there is only one" : "each has all rows of some class"));
  }
  return copies.split_at(is_held, fmt::format("held out {} of the {} groups in {}", held, all.size(), shown(name)));
}

std::span<const double> read_times(const Numbers& numbers, std::size_t column) {
  const Table& table = numbers.table();
  const Kind kind = kind_of(table, column, numbers.conventions()).value_or(Kind::date);
  if (kind == Kind::category) {
    table.report(0, column, "but data.time needs a column of dates, such as 2024-01-31, or of numbers");
    table.refuse_faults();
  }
  const std::vector<double>& times = numbers.read(column, kind).numbers;
  for (std::size_t row = 0; row < times.size(); ++row) {
    if (!std::isnan(times[row])) continue;
    table.report(row, column, "but with data.time each row needs a time; fill it in or remove the row");
  }
  table.refuse_faults();
  return times;
}

/// Rows of one time stay together, so it cuts between the two times that come nearest to the fraction.
Split hold_out_by_time(const Copies& copies, const std::string& name, double fraction) {
  const Table& table = copies.numbers().table();
  const std::size_t column = table.column(name);
  const std::span<const double> times = read_times(copies.numbers(), column);
  std::vector<double> sorted(times.begin(), times.end());
  std::ranges::sort(sorted);
  const auto miss = [&](std::size_t earlier) {
    return std::abs(static_cast<double>(earlier) - ((1 - fraction) * static_cast<double>(sorted.size())));
  };
  std::size_t cut = 0;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i] > sorted[i - 1] && (cut == 0 || miss(i) < miss(cut))) cut = i;
  }
  if (cut == 0) {
    table.report(0, column, "as it does in every row, so no rows are the latest; name another column in data.time");
    table.refuse_faults();
  }
  std::vector<bool> is_held(times.size());
  for (std::size_t row = 0; row < times.size(); ++row) is_held[row] = times[row] >= sorted[cut];
  const std::string_view since = table.cell(std::ranges::find(times, sorted[cut]) - times.begin(), column);
  return copies.split_at(is_held, fmt::format("held out the rows whose {} is {} or later", shown(name), shown(since)));
}

}  // namespace

Split hold_out_rows(const Copies& copies, const Targets& targets, const data::CsvOptions& options, double fraction) {
  check_split(static_cast<std::int64_t>(targets.rows()), fraction);
  if (!options.time.empty()) return hold_out_by_time(copies, options.time, fraction);
  std::vector<std::size_t> all(targets.rows());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<std::int64_t> counts = targets.count_classes(all);
  if (!options.group.empty()) return hold_out_by_group(copies, targets, counts, options.group, fraction);
  return copies.hold_out(strata_of(targets, counts), fraction);
}

Split leave_out_rows(const Copies& copies, const Numbers& valid, const data::CsvOptions& options) {
  Split split = copies.leave_out(valid);
  if (options.group.empty()) return split;
  const std::vector<std::uint64_t> groups = read_groups(copies.numbers(), options.group);
  const std::vector<std::uint64_t> others = read_groups(valid, options.group);
  const std::unordered_set<std::uint64_t> held(others.begin(), others.end());
  std::vector<std::int64_t> kept;
  for (std::int64_t place = 0; place < split.train.size(); ++place) {
    if (!held.contains(groups[split.train[place]])) kept.push_back(split.train[place]);
  }
  if (kept.empty()) {
    valid.table().refuse_header(
        fmt::format("data.valid has every {} of data.path, and no group may be on both sides; give it another file "
                    "or a fraction",
                    shown(options.group)));
  }
  if (const std::int64_t shared = split.train.size() - std::ssize(kept); shared > 0) {
    split.notes.push_back(fmt::format("{} of {} training rows have a {} of the validation data, and are left out",
                                      shared, groups.size(), shown(options.group)));
  }
  split.train = Selection(std::move(kept));
  return split;
}

}  // namespace troupe::detail::csv
