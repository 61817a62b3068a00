#include "troupe/models/builtin.hpp"

#include "troupe/core/detail/keys.hpp"
#include "troupe/data/hold_out.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/data/random.hpp"
#include "troupe/models/cnn.hpp"

namespace troupe::models {
namespace {

using detail::read_fraction;
using detail::read_sizes;

/// Labelled images. `noise` is what the kind `random` stands for with this model.
data::Splits read_images(const Config& config, data::RandomOptions noise) {
  noise.seed = config.get<std::int64_t>("seed", 0);
  const bool random = config.choice("data.kind", {"idx", "random"}) == "random";
  const data::Splits splits = random ? data::random(noise) : data::idx(config.path("data.path"));
  const auto fraction = config.find<double>("data.valid");
  config.require(!fraction || (*fraction > 0 && *fraction < 1), "data.valid", "a fraction between 0 and 1");
  return fraction ? data::hold_out(splits, *fraction) : splits;
}

Shape input_shape(const data::Splits& data) { return data.train->sample(0).input.type().shape; }

template <class Model>
Task classifier(const Model& model, const data::Splits& data) {
  return {model, data,
          [](const Model& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
}

const Shape fashion_mnist{1, 28, 28};

Task mlp_task(const Config& config) {
  const data::Splits data = read_images(config, {.shape = fashion_mnist});
  return classifier(Mlp({.inputs = element_count(input_shape(data)),
                         .hidden = read_sizes(config, "model.hidden", {128}),
                         .outputs = data.classes,
                         .dropout = read_fraction(config, "model.dropout", 0)}),
                    data);
}

Task cnn_task(const Config& config) {
  const data::Splits data = read_images(config, {.shape = fashion_mnist});
  return classifier(Cnn({.image = input_shape(data),
                         .channels = read_sizes(config, "model.channels", {32, 64}),
                         .hidden = read_sizes(config, "model.hidden", {128}),
                         .classes = data.classes,
                         .dropout = read_fraction(config, "model.dropout", 0)}),
                    data);
}

}  // namespace

Task builtin_task(const Config& config) {
  struct Kind {
    std::string_view name;
    Task (*make)(const Config&);
  };
  static constexpr Kind kinds[] = {{"mlp", mlp_task}, {"cnn", cnn_task}};
  return detail::read_row(config, "model.kind", kinds).make(config);
}

}  // namespace troupe::models
