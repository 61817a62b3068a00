// What the comparison with PyTorch does not show.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <set>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

class Ops : public OnDevice {
 protected:
  template <class T>
  static Tensor list(std::initializer_list<T> values) {
    return {std::vector(values), {std::ssize(values)}, device()};
  }
};

TEST_P(Ops, TouchNothingAtAnIndexThatIsOutOfRange) {
  const Tensor indices = list({-1, 1, 2, 1 << 30});
  const Tensor x = list({5.F, 6.F});
  for (const DType dtype : {DType::f32, DType::bf16}) {
    EXPECT_THAT(gather(cast(x, dtype), 0, indices).to_vector(), ElementsAre(IsNan(), 6, IsNan(), IsNan()));
  }
  EXPECT_THAT(index_select(list({5, 6}), 0, indices).to_vector(), ElementsAre(0, 6, 0, 0));
  EXPECT_THAT(scatter_add(x, 0, indices, ones({4}, {device()})).to_vector(), ElementsAre(5, 7));

  const Tensor log_probs = zeros({2, 5, 3}, {device()});
  const Tensor losses =
      ctc_loss(log_probs, reshape(list({1, 1, 1, 3, -1}), {5, 1}), list({3, -1, 2, 2, 2}), list({1, 1, 2, 1, 1}));
  EXPECT_THAT(losses.to_vector(), Each(IsNan()));
  EXPECT_THAT(gradients(sum(losses), {log_probs})[0].to_vector(), Each(IsNan()));
}

TEST_P(Ops, SortLongRowsAsAStableSortDoes) {
  manual_seed(0);
  for (const std::int64_t length : {1, 32, 33, 64, 97, 20011}) {
    const std::vector<float> values = round(randn({length}) * 50).to_vector();
    std::vector<int> expected = arange(length).to_vector<int>();
    std::ranges::stable_sort(expected, std::greater(), [&](int i) { return values[i]; });
    EXPECT_EQ(argsort(Tensor(values, {length}, device()), 0, true).to_vector<int>(), expected) << length;
  }
}

// A cosine of k whole periods has n / 2 in bin k, and nothing else. 131 and 10007 are primes.
TEST_P(Ops, FindTheFrequencyOfALongSignalOfAnyLength) {
  for (const std::int64_t n : {512, 4096, 10007, 131 * 131, 48000}) {
    constexpr std::int64_t k = 77;
    std::vector<float> wave(n);
    for (std::int64_t i = 0; i < n; ++i) wave[i] = static_cast<float>(std::cos(2 * std::numbers::pi * (i * k % n) / n));
    const Tensor x(wave, {n}, device());
    const Tensor spectrum = rfft(x);
    const Tensor peak = arange(spectrum.size(), {device()}) == 2 * k;
    EXPECT_LT(amax(abs((flatten(spectrum) * (2. / n)) - peak)).item(), 1e-5) << n;
    EXPECT_LT(amax(abs(irfft(spectrum, n) - x)).item(), 1e-5) << n;
  }
}

TEST_P(Ops, RunEachConvolutionAlgorithmThatIsOfferedAndRefuseTheOthers) {
  manual_seed(0);
  const Tensor x = randn({2, 16, 8, 8}, {device()});
  const Tensor weight = randn({16, 16, 3, 3}, {device()});
  const auto passes = [&](const ConvolutionOptions& options) {
    const Tensor y = conv2d(x, weight, {}, options);
    const auto slopes = gradients(sum(y * detach(x)), {x, weight});
    return std::array{y, slopes[0], slopes[1]};
  };
  const auto expected = passes({.padding = 1});
  for (const auto algorithm : {ConvolutionAlgorithm::direct, ConvolutionAlgorithm::gemm, ConvolutionAlgorithm::winograd,
                               ConvolutionAlgorithm::fft}) {
    SCOPED_TRACE(name_of(algorithm));
    const ConvolutionOptions forced{.padding = 1, .algorithm = algorithm};
    const auto [value, input_gradient, weight_gradient] = convolution_support(x, weight, forced);
    const auto found = passes(forced);
    for (int i = 0; const auto& pass : {value, input_gradient, weight_gradient}) {
      if (std::ranges::count(pass.algorithms, algorithm) > 0) {
        EXPECT_EQ(pass.chosen, algorithm);
        EXPECT_TRUE(close_to(found[i].read(), expected[i].read(), 1e-4));
      } else {
        EXPECT_FALSE(pass.chosen.has_value());
        EXPECT_THAT([&] { found[i].read(); },
                    refuses("the algorithm " + std::string(name_of(algorithm)) + " is unsupported"));
      }
      ++i;
    }
  }
  const auto free = convolution_support(x, weight, {.padding = 1}).value;
  EXPECT_THAT(free.algorithms, Contains(ConvolutionAlgorithm::gemm));
  EXPECT_THAT(free.algorithms, Contains(free.chosen));
}

TEST_P(Ops, FollowAGivenGradientAlsoInsideACheckpoint) {
  const Tensor x = list({0.25F, 1.75F});
  const auto rounded = [&] {
    const Tensor doubled = 2 * x;
    return square(
        with_gradient(round(doubled), {doubled}, [](const Gradient& at) { return std::vector{at.gradient}; }));
  };
  EXPECT_THAT(rounded().to_vector(), ElementsAre(0, 16));
  EXPECT_THAT(gradients(sum(rounded()), {x})[0].to_vector(), ElementsAre(0, 16));
  EXPECT_THAT(gradients(sum(checkpoint(rounded)), {x})[0].to_vector(), ElementsAre(0, 16));
}

TEST_P(Ops, DifferentiateAGradientAgain) {
  const Tensor x = list({1.F, 2.F, 3.F});
  const Tensor slope = gradients(sum(square(cumsum(flip(x, {0}), 0))), {x})[0];  // Of c^2 + (c + b)^2 + (c + b + a)^2.
  EXPECT_THAT(slope.to_vector(), ElementsAre(12, 22, 28));
  EXPECT_THAT(gradients(sum(slope), {x})[0].to_vector(), ElementsAre(6, 10, 12));
  // The variance's slope is x - mean(x) here, whose first element is (2a - b - c) / 3.
  const Tensor first = slice(gradients(var(x), {x})[0], 0, 0, 1);
  EXPECT_TRUE(close_to((3 * gradients(first, {x})[0]).read(), list({2.F, -1.F, -1.F}).read(), 1e-6));
}

TEST_P(Ops, MultiplyByAVectorAsByARowOrAColumn) {
  const Tensor v = list({1.F, 10.F});
  const Tensor m = reshape(list({1.F, 2.F, 3.F, 4.F}), {1, 2, 2});
  EXPECT_EQ(matmul(v, v).read(), HostTensor(101.F));
  EXPECT_EQ(matmul(v, squeeze(m, 0)).read(), list({31.F, 42.F}).read());
  EXPECT_EQ(matmul(v, m).read(), HostTensor(std::vector{31.F, 42.F}, {1, 2}));
  EXPECT_EQ(matmul(m, v).read(), HostTensor(std::vector{21.F, 43.F}, {1, 2}));
  EXPECT_THAT(gradients(sum(matmul(m, v)), {v})[0].to_vector(), ElementsAre(4, 6));
}

// More than a GPU's grid has blocks along y or z. The sums are of small integers, so exact in bf16 too.
TEST_P(Ops, AStridedConvolutionOfFewChannelsHasTheValuesAndGradientsOfF32) {
  manual_seed(0);
  // Small whole numbers, whose sums bf16 holds exactly.
  const auto signs = [&](const Shape& shape) { return detach(floor(rand(shape, {device()}) * 3) - 1); };
  for (const auto [channels, side, kernel, padding] :
       {std::array{3, 20, 7, 3}, {1, 13, 5, 0}, {4, 14, 6, 1}, {3, 12, 5, 0}}) {
    const std::vector inputs{signs({2, channels, side, side + 3}), signs({8, channels, kernel, kernel + 1})};
    const auto results = [&](DType dtype) {
      const Tensor y =
          cast(conv2d(cast(inputs[0], dtype), inputs[1], {}, {.stride = 2, .padding = padding}), DType::f32);
      manual_seed(1);
      const Tensor slope = signs(y.shape());
      std::vector<Tensor> all = gradients(sum(y * slope), inputs);
      all.push_back(y);
      return all;
    };
    const std::vector<Tensor> expected = results(DType::f32);
    for (std::size_t i = 0; const Tensor& found : results(DType::bf16))
      EXPECT_TRUE(close_to(found.read(), expected[i++].read(), 1e-4)) << "side " << side;
  }
}

TEST_P(Ops, MultiplyVeryManySmallMatricesAndIntoOneColumn) {
  manual_seed(0);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    SCOPED_TRACE(name_of(dtype));
    const auto digits = [&](const Shape& shape) { return detach(cast(floor(rand(shape, {device()}) * 8) - 4, dtype)); };
    const auto same = [](const Tensor& found, const Tensor& formula) {
      return found.type() == formula.type() && all(found == formula).item() == 1;
    };
    const Tensor a = digits({70000, 2, 3});
    const Tensor b = digits({70000, 3, 2});
    EXPECT_TRUE(same(matmul(a, b), sum(unsqueeze(a, 3) * unsqueeze(b, 1), {2})));
    const Tensor weight = digits({1, 3});
    const Tensor bias = digits({1});
    for (const Tensor& x : {a, digits({5, 3}), digits({1, 3})}) {
      EXPECT_TRUE(same(linear(x, weight, bias), sum(x * weight, {-1}, true) + bias)) << to_string(x.shape());
    }
  }
}

// As torch.result_type has it.
TEST_P(Ops, WidenForAScalarOrANumberOnlyIfItIsOfAHigherKind) {
  const Tensor halves = cast(list({1.F, 3.F}), DType::bf16);
  const Tensor scale = detach(full({}, 0.5, {device()}));
  EXPECT_EQ((halves * scale).read(), cast(list({0.5F, 1.5F}), DType::bf16).read());
  EXPECT_EQ(gradients(sum(halves * scale), {scale})[0].read(), HostTensor(4.F));
  EXPECT_EQ((halves * reshape(scale, {1})).dtype(), DType::f32);
  EXPECT_EQ((sum(halves) * scale).dtype(), DType::f32);
  EXPECT_EQ((list({1, 2}) * sum(halves)).dtype(), DType::bf16);
  EXPECT_EQ((list<std::uint8_t>({1, 255}) + sum(list({1}))).read(), list<std::uint8_t>({2, 0}).read());

  const Tensor mask = halves > 2;
  EXPECT_EQ(where(mask, false, !mask).read(), (!mask).read());
  EXPECT_EQ(where(mask, true, false).read(), mask.read());
  EXPECT_EQ((mask + 1).read(), list({1, 2}).read());
}

TEST_P(Ops, TrainASpeechModelAlikeHoweverTheBatchIsCut) {
  struct Listener : nn::Module {
    nn::Gru gru{*this, "gru", 4, 8, {.layers = 2, .batch_first = true, .dropout = 0.25}};
    nn::Linear head{*this, "head", 8, 3};
  };
  const auto make_task = [](const Config& /*config*/) {
    const Tensor tones(std::vector{1, 2, 2, 1}, {4, 1});
    const HostTensor waves = sin(tones * arange(48)).read();
    return Task{
        Listener(), {rows_of(waves, tones.read(), {0, 1, 2, 3})}, [](const Listener& model, const Batch& batch) {
          const Device there = batch.inputs.device();
          const Tensor power = sum(square(stft(batch.inputs, 16, {8, hann_window(16, there)})), {-1});
          const Tensor mels = log1p(matmul(transpose(power, 1, 2), mel_filters(9, 4, 800, {.device = there})));
          const Tensor log_probs = log_softmax(model.head(model.gru(mels).output), -1);
          const Tensor one = ones({mels.size(0)}, {there, DType::i32});
          return Output{sum(ctc_loss(transpose(log_probs, 0, 1), batch.targets, one * mels.size(1), one)),
                        sum(cast(one, DType::f32))};
        }};
  };
  const std::string job = "[optimizer]\nlr = 0.03\n[train]\nsteps = 250\nbatch = 4\n";
  Trainer whole(make_task, job, device());
  Trainer cut(make_task, job + "micro_batch = 1", device());
  for (std::int64_t step = 1; step <= 3; ++step)
    EXPECT_NEAR(whole.train(Step{step}).loss, cut.train(Step{step}).loss, 1e-4);
  for (std::int64_t step = 4; step < 250; ++step) whole.train(Step{step});
  EXPECT_LT(whole.train(Step{250}).loss, 0.2);  // Deaf, it could not get below log(2).
}

TROUPE_ON_EVERY_DEVICE(Ops);

TEST(CustomOps, GetContiguousOperandsAndScratch) {
  const CustomOp reverse{.name = "reverse",
                         .cpu =
                             [](const KernelCall& call) {
                               const std::int64_t size = call.input_types[0].size();
                               auto* const scratch = static_cast<int*>(call.scratch);
                               std::copy_n(call.input<int>(0), size, scratch);
                               std::reverse_copy(scratch, scratch + size, call.output<int>(0));
                               *call.output<float>(1) = static_cast<float>(size);
                             },
                         .scratch = 6 * sizeof(int)};
  const PlannedWith options({.poison = true});
  const auto results = reverse({transpose(reshape(arange(6), {2, 3}), 0, 1)}, {{DType::i32, {6}}, {DType::f32, {}}});
  EXPECT_THAT((results[0] + results[1]).to_vector(), ElementsAre(11, 8, 10, 7, 9, 6));
}

TEST(CustomOps, SayWhatTheyLack) {
  const Tensor x = ones({2});
  const Tensor y = CustomOp{.name = "mine"}({x}, {x.type()})[0];
  EXPECT_THAT([&] { y.read(); }, refuses("mine has no kernel for the CPU"));
  EXPECT_THAT([&] { gradients(sum(y), {x}); }, refuses("mine has no gradient"));
  const Tensor misshapen = with_gradient(y, {x}, [](const Gradient& at) { return std::vector{sum(at.gradient)}; });
  EXPECT_THAT([&] { gradients(sum(misshapen), {x}); }, refuses("to have one shape, got f32[2] and f32[]"));
}

TEST(OpArguments, AreCheckedAtOnce) {
  const Tensor x = ones({2, 4, 3});
  const Tensor indices = zeros({3, 1, 1}, {.dtype = DType::i32});
  EXPECT_THAT([&] { gather(x, 1, indices); },
              refuses("no larger along the other dimensions, got f32[2, 4, 3] and i32[3, 1, 1]"));
  EXPECT_THAT([&] { pad(x, {3, 0}, {PadMode::reflect}); }, refuses("longer than what is reflected"));
  EXPECT_THAT([&] { pad(x, {-2, -2}); }, refuses("to take away no more than there is"));
  EXPECT_THAT([&] { clamp_max(indices, INT64_MAX); }, refuses("does not fit into i32"));
  EXPECT_THAT([&] { pad(indices, {1, 1}, {.value = -INFINITY}); }, refuses("the number -inf does not fit into i32"));
  EXPECT_THAT([&] { full({}, 256, {.dtype = DType::u8}); }, refuses("the number 256 does not fit into u8"));
  EXPECT_EQ(expand(indices, {2, -1, 4, -1}).shape(), (Shape{2, 3, 4, 1}));
  EXPECT_THAT([&] { expand(x, {-1, 2, 4, 3}); }, refuses("is not a possible shape"));
  EXPECT_THAT([&] { topk(x, 4); }, refuses("topk: expected a dimension with at least k = 4"));
  EXPECT_THAT([&] { amax(zeros({0})); }, refuses("amax: expected dimensions that are not empty"));
  EXPECT_THAT([&] { mse_loss(x, ones({3})); }, refuses("a target of its shape"));
  EXPECT_THAT([&] { group_norm(x, 3); }, refuses("with 3 equal groups of channels"));
  EXPECT_THAT([&] { avg_pool(x, {2, 2}); }, refuses("one for all 1 spatial dimensions or one for each, got [2, 2]"));
  EXPECT_THAT([&] { stft(x, 8); }, refuses("more than half a frame of 8"));
  EXPECT_THAT([&] { conv1d(x, x, {}, {.groups = 2}); }, refuses("weight[out, in / groups, ...]"));
  EXPECT_THAT([&] { conv1d(x, x, {}, {.stride = 0}); }, refuses("conv1d: expected a stride from 1"));
  EXPECT_THAT([&] { conv1d(x, x, {}, {.stride = 2, .padding = Padding::same()}); }, refuses("only at a stride of 1"));
  EXPECT_THAT([&] { nn::Lstm({}, "", 5, 2)(x); }, refuses("Lstm: expected floating-point x[steps, batch, 5]"));
}

/// Calls `take` with each line of a file.
void read_lines(const std::filesystem::path& file, const std::function<void(const std::string&)>& take) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) take(line);
}

TEST(OpTable, ListsEveryOpBesideItsHeader) {
  std::set<std::string> declared;
#define TROUPE_FUNCTION(name, form, ...) \
  if (!std::string_view(#form).starts_with("inner")) declared.insert("elementwise: " #name);
#include "troupe/ops/functions.def"
  for (const auto& entry : std::filesystem::directory_iterator(in_checkout("src/troupe/ops"))) {
    if (entry.path().extension() != ".hpp") continue;
    // A function's declaration begins its line, and has one word before the name.
    read_lines(entry.path(), [&](const std::string& line) {
      const std::size_t name = line.find(' ') + 1;
      const std::size_t end = line.find_first_of(" (", name);
      if (name > 1 && std::isalpha(line[0]) != 0 && end != std::string::npos && line[end] == '(') {
        declared.insert(entry.path().stem().string() + ": " + line.substr(name, end - name));
      }
    });
  }

  std::set<std::string> listed;
  read_lines(in_checkout("docs/ops.md"), [&](const std::string& line) {
    if (!line.starts_with("| [")) return;
    const std::string header = line.substr(3, line.find(']') - 3);
    std::istringstream cells(line.substr(0, line.find('|', line.find('|', 1) + 1)));
    for (std::string name; std::getline(std::getline(cells, name, '`'), name, '`');)
      listed.insert(std::string(header).append(": ").append(name));
  });
  EXPECT_GT(declared.size(), 100);
  EXPECT_THAT(listed, ::testing::ContainerEq(declared));
}

}  // namespace
}  // namespace troupe::testing
