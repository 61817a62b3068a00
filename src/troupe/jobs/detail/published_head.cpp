#include "troupe/jobs/detail/published_head.hpp"

#include <bit>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail {
namespace {

using HeadRows = std::vector<std::int64_t>;

/// Has a tensor read as these of its rows, with each value x as scale * x + shift.
void map_rows(SavedTensor& tensor, const HeadRows& rows, double scale, double shift) {
  const std::int64_t width = element_count(tensor.entry.shape) / tensor.entry.shape.front();
  tensor.entry.shape.front() = std::ssize(rows);
  tensor.bytes = {};
  tensor.read = [=, read = tensor.read, shape = tensor.entry.shape] {
    const HostTensor all = read();
    std::vector<float> values;
    for (const std::int64_t row : rows) {
      for (const float x : all.values<float>().subspan(row * width, width))
        values.push_back(static_cast<float>((scale * x) + shift));
    }
    return HostTensor(values, shape);
  };
  tensor.digest = [=, digest = tensor.digest] {
    std::uint64_t key =
        derive(derive(digest(), std::bit_cast<std::uint64_t>(scale)), std::bit_cast<std::uint64_t>(shift));
    for (const std::int64_t row : rows) key = derive(key, row);
    return key;
  };
}

void map_head(SavedTensors& tensors, const std::string& head, const HeadRows& rows, double scale, double shift) {
  map_rows(tensors.at(head + ".weight"), rows, scale, 0);
  map_rows(tensors.at(head + ".bias"), rows, scale, shift);
}

/// The row for each of the classes among `count`; none unless each has one. Names count in any letter case, and a class
/// that is a number stands for that row.
HeadRows rows_for(const std::vector<std::string>& classes, const Json& names, std::int64_t count) {
  std::map<std::string, std::int64_t> by_name;
  for (std::int64_t row = 0; row < count; ++row) {
    const Json& name = member(names, std::to_string(row));
    if (name.is_string()) by_name.emplace(csv::folded(name.get<std::string>()), row);
  }
  const bool is_whole = std::ssize(classes) == count;
  for (std::int64_t row = 0; is_whole && row < count; ++row) by_name.emplace(std::to_string(row), row);
  HeadRows rows;
  for (const std::string& name : classes) {
    const auto found = by_name.find(csv::folded(name));
    if (found == by_name.end()) return {};
    rows.push_back(found->second);
  }
  return rows;
}

bool has_head(const SavedTensors& tensors, const std::string& head) {
  if (!tensors.contains(head + ".weight") || !tensors.contains(head + ".bias")) return false;
  const Shape& shape = tensors.at(head + ".weight").entry.shape;
  return shape.size() == 2 && shape.front() > 0 && tensors.at(head + ".bias").entry.shape == Shape{shape.front()};
}

}  // namespace

void import_head(SavedTensors& tensors, const std::string& head, const Json& settings,
                 const data::Signature& signature) {
  if (!has_head(tensors, head)) return;
  const std::int64_t count = tensors.at(head + ".weight").entry.shape.front();
  if (signature.classes.empty()) {
    const double scale = 1 / signature.target_deviation;
    if (count == 1) map_head(tensors, head, {0}, scale, -signature.target_mean * scale);
    return;
  }
  if (settings.is_null()) return;
  if (const HeadRows rows = rows_for(signature.classes, member(settings, "id2label"), count); !rows.empty())
    return map_head(tensors, head, rows, 1, 0);
  tensors.erase(head + ".weight");
  tensors.erase(head + ".bias");
}

void export_head(SavedTensors& tensors, const std::string& head, const data::Signature& signature) {
  if (signature.classes.empty() && has_head(tensors, head) && tensors.at(head + ".bias").entry.shape == Shape{1})
    map_head(tensors, head, {0}, signature.target_deviation, signature.target_mean);
}

}  // namespace troupe::detail
