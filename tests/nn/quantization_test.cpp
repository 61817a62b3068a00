#include <cmath>

#include "tests/ops/int8_products.hpp"
#include "troupe/ops/detail/output_head.hpp"

namespace troupe::testing {
namespace {

class QuantizedModels : public OnDevice {
  PlannedWith options_{{.poison = true}};
};

struct WordNet : nn::Module {
  nn::Embedding words{*this, "words", 9, 8};
  nn::Conv1d wider{*this, "wider", 4, 6, 3, {.transposed = true}};
  nn::Linear head{*this, "head", 60, 3};

  Tensor operator()(const Tensor& x) const { return head(flatten(relu(wider(words(x))), 1)); }
};

TEST_P(QuantizedModels, AUsersModelIsQuantizedSavedAndLoadedWithItsCodeAsItIs) {
  const WordNet net;
  net.to(device());
  const Tensor x(std::vector{1, 8, 0, 3, 2, 2, 7, 5}, {2, 4}, device());
  const HostTensor before = net(x).read();
  nn::quantize(net);
  EXPECT_EQ(int8_products_in(net(x)), 1);
  EXPECT_TRUE(close_to(net(x).read(), before, 0.02));

  const QuantizedState state = nn::quantized_state(net);
  EXPECT_EQ(state.quantized.at("words.weight").scales.type().shape, (Shape{1, 8}));
  EXPECT_EQ(state.quantized.at("wider.weight").scales.type().shape, (Shape{1, 6, 1}));
  EXPECT_EQ(state.quantized.at("head.weight").scales.type().shape, (Shape{3, 1}));
  const WordNet other;
  nn::load_quantized(other, safetensors::decode_quantized(safetensors::encode_quantized(state), "copy"));
  other.to(device());
  EXPECT_EQ(other(x).read(), net(x).read());

  other.load_state(net.state());
  EXPECT_EQ(int8_products_in(other(x)), 0);
  nn::quantize(other, {.type = CodeType::int4, .block = 4, .keep = {"w*"}});
  EXPECT_EQ(nn::quantized_state(other).quantized.size(), 1);
  EXPECT_EQ(nn::quantized_state(other).quantized.at("head.weight").scales.type().shape, (Shape{3, 15}));
  nn::quantize(net, {.type = CodeType::int4, .block = 4});
  EXPECT_EQ(nn::quantized_state(net).quantized.at("wider.weight").type, CodeType::int4);
  EXPECT_EQ(nn::quantized_state(net).quantized.at("words.weight").codes, state.quantized.at("words.weight").codes);
}

TEST_P(QuantizedModels, EachProductOfALanguageModelIsInInt8) {
  const models::TransformerOptions sizes{.vocabulary = 11, .context = 4, .layers = 1, .heads = 2, .width = 8};
  const Tensor tokens(std::vector{1, 10, 0}, {1, 3}, device());
  const auto check = [&](const models::Decoder& model, int products) {
    model.to(device());
    const HostTensor before = model(tokens).read();
    nn::quantize(model);
    EXPECT_EQ(int8_products_in(model(tokens)), products);
    EXPECT_TRUE(close_to(model(tokens).read(), before, 0.03));
  };
  check(models::Gpt2(sizes), 4 + 1);
  check(models::Llama({.transformer = sizes, .kv_heads = 1, .hidden = 16, .tie_embeddings = false}), 7 + 1);
}

TEST_P(QuantizedModels, ATaskIsEvaluatedWithItsHeadWholeOrInChunksAndIsNeverTrained) {
  const models::Gpt2 model({.vocabulary = 11, .context = 4, .layers = 1, .heads = 2, .width = 8});
  model.to(device());
  nn::quantize(model);
  const HostTensor inputs(std::vector{1, 10, 0, 4, 7, 7, 2, 9}, {2, 4});
  const HostTensor targets(std::vector{10, 0, 4, 4, 7, 2, 9, 3}, {2, 4});
  const double expected = mean(cross_entropy(model(Tensor(inputs, device())), Tensor(targets, device()))).item();

  bool in_chunks = false;
  const auto rows = rows_of(inputs, targets, {0, 1});
  const Task task{model, {rows, rows}, [&](const models::Gpt2& net, const Batch& batch) {
                    const Tensor logits = net(batch.inputs);
                    in_chunks = detail::large_head_behind(logits).has_value();
                    return classification(logits, batch.targets);
                  }};
  const Config config = Config::parse("train = {batch = 2, micro_batch = 2}\neval.metrics = ['accuracy']");
  const Job job = Job::read(config);
  for (const std::int64_t most_logits : {1 << 20, 100}) {
    const PlannedWith options({.poison = true, .most_logits = most_logits});
    const auto workload = task.workload(config);
    const auto replica = workload->make_replica(job, {.device = device(), .threads = 1, .training = false});
    EXPECT_NEAR(workload->report(replica->evaluate({0, 2})).at("loss"), expected, 1e-5);
    EXPECT_EQ(in_chunks, most_logits == 100);
    EXPECT_THAT([&] { workload->make_replica(job, {.device = device()}); }, refuses("cannot be trained"));
  }
}

TEST_P(QuantizedModels, ALayerThatIsTrainedWithFakeQuantizationLosesNothingToTheRealOne) {
  manual_seed(1);
  const Scaling rows = Scaling::per_channel(0);
  const Tensor x = detach(randn({64, 8}, {.device = device()}));
  const Tensor wanted = linear(x, dequantize(quantize(randn({2, 8}, {.device = device()}), CodeType::int4, rows)));
  Tensor weight = zeros({2, 8}, {device()});
  for (int step = 0; step < 60; ++step) {
    const Tensor loss = mean(mse_loss(linear(x, fake_quantize(weight, CodeType::int4, rows)), wanted));
    weight = detach(weight - (0.3 * gradients(loss, {weight})[0]));
  }
  EXPECT_TRUE(close_to(linear(x, quantize(weight, CodeType::int4, rows)).read(), wanted.read(), 1e-3));
}

TROUPE_ON_EVERY_DEVICE(QuantizedModels);

TEST(QuantizedModelFaults, AreNamedAndChangeNothing) {
  const WordNet net;
  EXPECT_THAT([&] { nn::quantize(net, {.keep = {"tail"}}); }, refuses("tail"));
  EXPECT_THAT([&] { nn::quantize(net, {.keep = {"*"}}); }, refuses("nothing to quantize"));
  net.words.weight.set(full({9, 8}, NAN));
  EXPECT_THAT([&] { nn::quantize(net); }, refuses("\"words.weight\" holds a value that is not finite"));
  QuantizedState state = nn::quantized_state(net);
  state.plain.erase("head.weight");
  state.quantized["head.weight"] = quantize(ones({2, 6}), CodeType::int8).read();
  EXPECT_THAT([&] { nn::load_quantized(net, state); }, refuses("\"head.weight\" [2, 6]"));
  EXPECT_TRUE(nn::quantized_state(net).quantized.empty());
}

}  // namespace
}  // namespace troupe::testing
