#pragma once

#include "troupe/data/detail/chat/rows.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

class ChatPreparation final : public data::Preparation {
 public:
  ChatPreparation(ChatKind kind, ChatFormat format, const RowOptions& rows, std::string encoding);

  const ChatFormat& format() const { return format_; }

  const data::Signature& signature() const override { return signature_; }
  std::shared_ptr<const data::Dataset> labelled(const std::filesystem::path& path) const override;
  data::Questions unlabelled(const std::filesystem::path& path) const override;
  const data::Tokenizer* tokenizer() const override { return &format_.tokenizer(); }
  std::string summary() const override;
  std::string describe(const HostTensor& input) const override;

  /// It leaves `most_targets` out, since that is a fact of the data and not of how data is read.
  std::string to_json() const override;

 private:
  ChatKind kind_;
  ChatFormat format_;
  RowOptions rows_;
  std::string encoding_;
  data::Signature signature_;
};

}  // namespace troupe::detail
