#include "troupe/data/detail/tables/row_sources.hpp"

#include <fmt/format.h>

namespace troupe::detail::csv {
namespace {

constexpr std::size_t longest_excerpt = 200;

/// Every process of a job keeps them, so beyond so many rows there are only the places.
constexpr std::int64_t most_excerpts = 1 << 18;

/// A text stands for itself, and other cells follow the names of their columns.
std::string excerpt_of(const Table& table, std::size_t row, std::span<const std::size_t> columns, bool is_prose) {
  std::string excerpt;
  for (const std::size_t column : columns) {
    if (!excerpt.empty()) excerpt += is_prose ? " | " : ", ";
    if (!is_prose) excerpt.append(table.name(column)) += ": ";
    excerpt += table.cell(row, column).substr(0, longest_excerpt + 1);
    if (excerpt.size() <= longest_excerpt) continue;
    std::size_t end = longest_excerpt;
    while (end > 0 && (excerpt[end] & 0xC0) == 0x80) --end;
    return excerpt.substr(0, end) + "…";
  }
  return excerpt;
}

class SourcedRows final : public data::Dataset {
 public:
  SourcedRows(std::shared_ptr<const Dataset> samples, const Table& table, const Schema& schema, const Selection* rows)
      : samples_(std::move(samples)), file_(table.before_line()) {
    std::vector<std::size_t> columns;
    for (const std::string& name : schema.names(false)) columns.push_back(table.column(name));
    for (std::int64_t i = 0; i < samples_->size(); ++i) {
      const auto row = static_cast<std::size_t>(rows != nullptr ? (*rows)[i] : i);
      lines_.push_back(table.line(row));
      if (i < most_excerpts) excerpts_.push_back(excerpt_of(table, row, columns, schema.inputs.empty()));
    }
  }

  std::int64_t size() const override { return samples_->size(); }
  data::Sample sample(std::int64_t index) const override { return samples_->sample(index); }

  void copy_sample(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    samples_->copy_sample(index, input, target);
  }

  std::uint64_t fingerprint() const override { return samples_->fingerprint(); }
  std::optional<data::Identity> identity(std::int64_t index) const override { return samples_->identity(index); }
  std::vector<std::string> notes() const override { return samples_->notes(); }

  data::SampleSource source(std::int64_t index) const override {
    return {fmt::format("{}{}", file_, lines_.at(index)), index < most_excerpts ? excerpts_[index] : ""};
  }

 private:
  std::shared_ptr<const Dataset> samples_;
  std::string file_;
  std::vector<std::uint32_t> lines_;
  std::vector<std::string> excerpts_;
};

}  // namespace

std::shared_ptr<const data::Dataset> with_row_sources(std::shared_ptr<const data::Dataset> samples, const Table& table,
                                                      const Schema& schema, const Selection* rows) {
  return std::make_shared<SourcedRows>(std::move(samples), table, schema, rows);
}

}  // namespace troupe::detail::csv
