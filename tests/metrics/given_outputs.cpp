#include "tests/metrics/given_outputs.hpp"

#include <cmath>

#include "troupe/troupe.hpp"

namespace troupe::testing {
namespace {

struct Case final : data::Dataset {
  HostTensor inputs;
  HostTensor targets;

  Case(const NamedTensors& file, const std::string& name)
      : inputs(file.at(name + ".inputs")), targets(file.at(name + ".targets")) {}

  std::int64_t size() const override { return inputs.type().shape[0]; }
  data::Sample sample(std::int64_t index) const override { return {row(inputs, index), row(targets, index)}; }

  static HostTensor row(const HostTensor& all, std::int64_t index) {
    TensorType type = all.type();
    type.shape.erase(type.shape.begin());
    return {type, all.bytes().subspan(index * type.bytes(), type.bytes())};
  }
};

/// By a product, as an output head does.
struct Echo : nn::Module {
  nn::Parameter gain{*this, "gain", {}, nn::Init::constant(1)};

  Tensor operator()(const Tensor& x) const {
    return linear(x, gain * one_hot(arange(x.size(-1), {x.device(), DType::i32}), x.size(-1)));
  }
};

std::string decode(std::span<const std::int32_t> tokens) {
  static const std::vector<std::string> pieces{"a", "é", " ", "b\tc", "日本", "\n", "a "};
  std::string text;
  for (const std::int32_t token : tokens) text += pieces.at(token);
  return text;
}

/// The blank's logit at a step that is padding.
constexpr double silence = -50;

Tensor lengthened(const Tensor& rows, int more, double value) {
  Shape shape = rows.shape();
  shape[1] = more;
  return more == 0 ? rows : concat({rows, full(shape, value, {rows.device(), rows.dtype()})}, 1);
}

Output output_of(const std::string& name, const Tensor& x, const Tensor& targets) {
  const Spelling letters{.separator = 2};
  if (name == "regression") return regression(x, targets, !isnan(targets));
  if (name == "text") return sequence(x, targets, {.spelling = {.decode = decode}});
  if (name == "translation") {
    const Tensor likeliest = slice(argmax(x, -1), 1, 0, 9);
    return sequence(x, targets, {.predictions = where(likeliest > 0, likeliest, -1), .spelling = letters});
  }
  if (name != "speech") return classification(x, targets);
  return transcription(x, targets, {.lengths = sum(slice(x, 2, 0, 1) > silence, {1, 2}), .spelling = letters});
}

/// The example of docs/metrics.md.
const Metric r2{
    .name = "r2",
    .higher_is_better = true,
    .sums =
        [](const Output& out) {
          return std::vector{sum(square(out.predictions - out.targets)), sum(square(out.targets)), sum(out.targets),
                             out.count};
        },
    .value = [](std::span<const double> s) { return 1 - (s[0] / (s[1] - (s[2] * s[2] / s[3]))); },
};

}  // namespace

Task given_outputs(const Config& config) {
  const auto name = config.get<std::string>("data.case");
  const auto rows = std::make_shared<Case>(safetensors::load(config.path("data.path")), name);
  const auto forward = [name, more = config.get("data.more_padding", 0)](const Echo& echo, const Batch& batch) {
    const double nothing = is_floating(batch.targets.dtype()) ? NAN : -1;
    return output_of(name, echo(lengthened(batch.inputs, more, silence)), lengthened(batch.targets, more, nothing));
  };
  return {Echo{}, {rows, rows}, forward, name == "regression" ? std::vector{r2} : std::vector<Metric>()};
}

}  // namespace troupe::testing
