// Each family of encoders against transformers', and the packing of texts.

#include <numeric>
#include <random>
#include <set>

#include "tests/models/gradients.hpp"
#include "troupe/jobs/detail/packed_texts.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::testing {
namespace {

/// The models of tests/reference/encoders.py.
class Encoders : public OnDevice {
 protected:
  static const HostTensor& expected(const std::string& name) { return reference("encoders").at(name); }

  template <class Model>
  static Model loaded(const Model& model, const std::string& name) {
    model.load_state(with_prefix(reference("encoders"), name + ".state."));
    model.to(device());
    model.train(false);
    return model;
  }

  static models::Bert bert(const models::BertFamily& family) {
    const bool is_distilled = family.name == "distilbert";
    return loaded(
        models::Bert(
            {.family = family,
             .encoder = {.layers = 2, .heads = 2, .width = 16, .hidden = 12, .eps = is_distilled ? 1e-12 : 1e-5},
             .vocabulary = 19,
             .context = 14,
             .token_types = is_distilled            ? 0
                            : family.name == "bert" ? 2
                                                    : 1,
             .outputs = 3}),
        std::string(family.name));
  }

  static models::Vit vit(const std::string& name) {
    const bool is_dino = name == "dinov2";
    return loaded(
        models::Vit({.family = is_dino ? models::VitOptions::Family::dinov2 : models::VitOptions::Family::vit,
                     .encoder = {.layers = 2, .heads = 2, .width = 16, .hidden = is_dino ? 64 : 12, .eps = 1e-5},
                     .patch = 3,
                     .image_size = is_dino ? 15 : 10,
                     .outputs = 3}),
        name);
  }

  static data::Splits samples(const std::string& inputs) {
    return {rows_of(expected(inputs), expected("targets"), {0, 1, 2, 3, 4})};
  }

  static Task packed_task(const models::Bert& model) {
    const auto forward = [](const models::Bert& net, const Batch& batch) {
      return classification(net(detail::packed_texts(batch.inputs, batch.targets.size(0))), batch.targets);
    };
    return detail::TracedTask::with_packing({model, samples("texts"), forward}, detail::text_packing(12));
  }

  static Task image_task(const models::Vit& model) {
    return {model, samples("images"), [](const models::Vit& net, const Batch& batch) {
              return classification(net(batch.inputs), batch.targets);
            }};
  }

  /// Softmax does not see the keys' bias, whose gradient is only rounding; and the mask token has none.
  static void expect_gradients(const Task& task, const std::string& name) {
    const PlannedWith options({.poison = true});
    const NamedTensors exact = loss_and_gradients(task, 5, "f32", device()).second;
    const NamedTensors rough = loss_and_gradients(task, 5, "bf16", device()).second;
    for (const auto& [key, gradient] : with_prefix(reference("encoders"), name + ".gradient.")) {
      if (key.ends_with("key.bias") || key.ends_with("k_lin.bias") || key.ends_with("mask_token")) continue;
      EXPECT_TRUE(close_to(exact.at(key), gradient, 2e-4)) << key;
      EXPECT_LT(relative_error(rough.at(key), gradient), 0.15) << key;
    }
  }

  const std::vector<models::BertFamily> text_families_{
      {}, models::BertFamily::distilbert(), models::BertFamily::roberta()};
};

TEST_P(Encoders, GiveTheLogitsOfTransformersForPaddedTexts) {
  const std::vector<Tensor> rows = unbind(Tensor(expected("texts"), device()), 1);
  for (const models::BertFamily& family : text_families_) {
    EXPECT_TRUE(close_to(bert(family)({.tokens = rows[0], .types = rows[1]}).read(),
                         expected(std::string(family.name) + ".logits"), 1e-5))
        << family.name;
  }
}

TEST_P(Encoders, GiveTheGradientsOfTransformersForPackedTexts) {
  for (const models::BertFamily& family : text_families_)
    expect_gradients(packed_task(bert(family)), std::string(family.name));
}

TEST_P(Encoders, GiveTheLogitsAndGradientsOfTransformersForImages) {
  for (const std::string name : {"vit", "dinov2"}) {
    EXPECT_TRUE(close_to(vit(name)(Tensor(expected("images"), device())).read(), expected(name + ".logits"), 1e-5))
        << name;
    expect_gradients(image_task(vit(name)), name);
  }
}

TEST_P(Encoders, AResNetLoadsTheNamesOfTransformers) {
  const auto model =
      loaded(models::ResNet({.depth = 18, .classes = 3, .width = 1, .transformers_names = true}), "resnet");
  EXPECT_TRUE(close_to(model(Tensor(expected("images"), device())).read(), expected("resnet.logits"), 1e-5));
}

TROUPE_ON_EVERY_DEVICE(Encoders);

/// Samples whose tokens are their own numbers.
std::vector<std::int32_t> numbered_texts(const std::vector<int>& lengths, std::int64_t context) {
  std::vector<std::int32_t> samples(lengths.size() * 2 * context, data::EncodedText::padding);
  for (int text = 0; text < std::ssize(lengths); ++text)
    std::fill_n(samples.begin() + (2 * context * text), lengths[text], text);
  return samples;
}

TEST(PackedTexts, KeepEachTextWholeInOneRowWhateverTheLengths) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 200; ++round) {
    const auto context = static_cast<int>(1 + (random() % 600));
    std::vector<int> lengths(1 + (random() % 70));
    for (int& length : lengths)
      length = round % 3 == 0 ? context : 1 + static_cast<int>(random() % context) / (1 + (round % 7));
    const auto samples = numbered_texts(lengths, context);
    const detail::BatchPacking packing = detail::text_packing(context);
    const HostTensor packed = packing.pack(std::as_bytes(std::span(samples)), std::ssize(lengths));
    const Shape& shape = packed.type().shape;
    ASSERT_LE(packed.type().size(), element_count(packing.largest(std::ssize(lengths))));
    const auto at = [&](int field, std::int64_t place) {
      return packed.values<std::int32_t>()[(field * shape[1] * shape[2]) + place];
    };
    for (int text = 0; text < std::ssize(lengths); ++text) {
      const int first = at(4, text);
      ASSERT_LE((first % shape[2]) + lengths[text], shape[2]);
      for (int i = 0; i < lengths[text]; ++i)
        ASSERT_TRUE(at(0, first + i) == text && at(2, first + i) == i && at(3, first + i) == lengths[text]);
    }
  }
}

TEST(PackedTexts, ShortOnesPayLittleForALongOneAndComeInFewShapes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::set<Shape> shapes;
  for (int round = 0; round < 300; ++round) {
    std::vector<int> lengths(32);
    for (int& length : lengths) length = 5 + static_cast<int>(random() % 20);
    if (round % 50 == 0) lengths.front() = 500;
    const auto samples = numbered_texts(lengths, 512);
    const Shape shape = detail::text_packing(512).pack(std::as_bytes(std::span(samples)), 32).type().shape;
    EXPECT_LE(shape[1] * shape[2], 1.125 * std::reduce(lengths.begin(), lengths.end()));
    shapes.insert(shape);
  }
  EXPECT_LE(shapes.size(), 12);
}

}  // namespace
}  // namespace troupe::testing
