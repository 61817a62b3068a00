#pragma once

#include "troupe/data/detail/tables/schema.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {

/// For another table with a schema's columns. They refer to the schema.
TableOptions options_for(const Schema& schema);

/// Turns later files into samples, by a schema.
class TablePreparation final : public data::Preparation {
 public:
  explicit TablePreparation(Schema schema);

  const Schema& schema() const { return schema_; }

  const data::Signature& signature() const override { return signature_; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path) const override;
  data::Questions unlabelled(const std::filesystem::path& path) const override;
  void stream_unlabelled(const std::filesystem::path& path, std::span<const std::string> keep,
                         const std::function<void(const data::Questions&)>& take) const override;
  const data::Tokenizer* tokenizer() const override;
  std::string summary() const override;
  std::string describe(const HostTensor& input) const override;
  std::string to_json() const override { return csv::to_json(schema_); }

 private:
  Schema schema_;
  data::Signature signature_;
};

}  // namespace troupe::detail::csv
