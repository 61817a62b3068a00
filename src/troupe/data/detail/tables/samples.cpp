#include "troupe/data/detail/tables/samples.hpp"

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/in_place.hpp"

namespace troupe::detail::csv {
namespace {

TensorType input_type(const Schema& schema) {
  if (!schema.text) return {DType::f32, {schema.width()}};
  if (!schema.text->tokenizer) return {DType::i32, {schema.width()}};
  return {DType::i32, {data::EncodedText::rows, schema.width()}};
}

class Rows final : public InPlaceDataset {
 public:
  Rows(const Schema& schema, std::unique_ptr<const Inputs> inputs, Targets targets, std::vector<std::string> notes)
      : InPlaceDataset(static_cast<std::int64_t>(targets.rows()), input_type(schema), targets.type()),
        inputs_(std::move(inputs)),
        targets_(std::move(targets)),
        notes_(std::move(notes)),
        format_(schema.conventions.format) {}

  std::vector<std::string> notes() const override { return notes_; }

  std::uint64_t fingerprint() const override {
    if (format_ == 1 && targets_.type().shape.empty()) return digest(inputs_->fingerprint(0), targets_.values());
    const data::Sample first = sample(0);
    const std::uint64_t types = derive(derive(0, to_string(first.input.type())), to_string(first.target.type()));
    return targets_.fingerprint(inputs_->fingerprint(types));
  }

  std::optional<data::Identity> identity(std::int64_t index) const override {
    data::Identity identity = Dataset::identity(index).value();
    identity.content = inputs_->content(index).value_or(identity.content);
    return identity;
  }

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    inputs_->write(index, input);
    targets_.write(index, target);
  }

  std::unique_ptr<const Inputs> inputs_;
  Targets targets_;
  std::vector<std::string> notes_;
  int format_;
};

}  // namespace

data::Signature signature_of(const Schema& schema) {
  data::Signature signature{.input = input_type(schema),
                            .vocabulary = schema.text ? schema.text->vocabulary() : 0,
                            .classes = schema.label.categories.all(),
                            .target_mean = schema.label.mean,
                            .target_deviation = schema.label.deviation,
                            .multi_label = schema.label.is_multiple(),
                            .weighted = schema.weight.has_value(),
                            .class_counts = schema.class_counts};
  if (!schema.label.separator.empty()) signature.label_separator = schema.label.separator;
  for (std::int64_t place = 0; const Column& input : schema.inputs) {
    if (input.is_embedded) signature.embedded.push_back(std::ssize(input.categories.all()) + 1);
    if (input.kind != Kind::category) signature.numbers.push_back(place);
    place += input.width();
  }
  return signature;
}

std::shared_ptr<const data::Dataset> make_samples(const Schema& schema, std::unique_ptr<const Inputs> inputs,
                                                  Targets targets, std::vector<std::string> notes) {
  return std::make_shared<Rows>(schema, std::move(inputs), std::move(targets), std::move(notes));
}

std::shared_ptr<const data::Dataset> labelled_samples(const Table& table, const Schema& schema,
                                                      std::unique_ptr<const Inputs> inputs, Targets targets) {
  table.refuse_faults();
  std::vector<std::string> notes = table.notes();
  std::ranges::copy(inputs->omissions.notes(schema), std::back_inserter(notes));
  std::ranges::copy(targets.notes(), std::back_inserter(notes));
  if (schema.weight) targets.scale_weights(schema.weight->mean);
  return make_samples(schema, std::move(inputs), std::move(targets), std::move(notes));
}

}  // namespace troupe::detail::csv
