#pragma once

#include "troupe/data/detail/csv/schema.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {

/// Turns the rows of tables into samples, by a schema.
class TablePreparation final : public data::Preparation {
 public:
  explicit TablePreparation(Schema schema);

  const data::Signature& signature() const override { return signature_; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path) const override;
  data::Questions unlabelled(const std::filesystem::path& path) const override;
  std::string summary() const override;
  std::string to_json() const override { return csv::to_json(schema_); }

  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path, Source source) const;
  std::shared_ptr<const data::Dataset> samples(const Table& table, Source source, bool with_label) const;

 private:
  Schema schema_;
  data::Signature signature_;
};

/// `data::csv` for the decoded text of `options.path`, which is not opened.
data::Splits read_splits(std::string text, const data::CsvOptions& options);

}  // namespace troupe::detail::csv
