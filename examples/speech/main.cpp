// Speech recognition: from sound to letters, by log-mel features, a convolutional encoder and CTC. See job.toml.

#include <troupe/troupe.hpp>

#include "digit_strings.hpp"

using namespace troupe;

constexpr std::int64_t mels = 32;

/// [batch, mels, frames] from sound[batch, samples], with a frame of 32 ms every 20 ms.
Tensor log_mel(const Tensor& sound) {
  constexpr std::int64_t frame = 256;
  const Tensor spectrum = stft(sound, frame, {.hop_length = 160, .window = hann_window(frame, sound.device())});
  const auto parts = unbind(transpose(spectrum, 1, 2), -1);
  const Tensor power = square(parts[0]) + square(parts[1]);
  const Tensor filters = mel_filters(power.size(-1), mels, sample_rate, {.device = sound.device()});
  return cast(transpose(log(matmul(power, filters) + 1e-4), 1, 2), sound.dtype());
}

struct Stage : nn::Module {
  nn::Conv1d conv;
  nn::BatchNorm norm;

  Stage(const Module& parent, const std::string& name, std::int64_t in, std::int64_t out, std::int64_t stride = 1)
      : Module(parent, name),
        conv(*this, "conv", in, out, 5, {.stride = stride, .padding = 2, .bias = false}),
        norm(*this, "norm", out) {}

  Tensor operator()(const Tensor& x) const { return relu(norm(conv(x))); }
};

/// It gives logits every 40 ms. With four blocks, each has heard 0.4 s to either side.
struct Recognizer : nn::Module {
  nn::BatchNorm features{*this, "features", mels};
  Stage stem;
  std::vector<Stage> blocks;
  nn::Dropout dropout{*this, 0.1};
  nn::Linear head;

  Recognizer(std::int64_t width, int layers)
      : stem(*this, "stem", mels, width, 2), head(*this, "head", width, alphabet.size()) {
    for (int i = 0; i < layers; ++i) blocks.emplace_back(*this, "blocks." + std::to_string(i), width, width);
  }

  Tensor operator()(const Tensor& sound) const {
    Tensor x = stem(features(log_mel(sound)));
    for (const Stage& block : blocks) x = x + block(x);
    return head(dropout(transpose(x, 1, 2)));
  }
};

Output transcribe(const Recognizer& model, const Batch& batch) {
  return transcription(model(batch.inputs), batch.targets,
                       {.ctc = {.zero_infinity = true}, .spelling = {.separator = alphabet.find(' ')}});
}

/// A metric of our own: letters written for each one spoken. CTC first learns to write nothing.
const Metric length_ratio{
    .name = "length_ratio",
    .sums = [](const Output& out) { return std::vector{sum(out.predictions >= 0), sum(out.targets >= 0)}; },
};

int main(int argc, char** argv) {
  return troupe::main(argc, argv, [](const Config& config) {
    const int width = config.get("model.width", 96);
    const int layers = config.get("model.layers", 4);
    config.require(width >= 1, "model.width", "at least 1");
    config.require(layers >= 0, "model.layers", "at least 0");
    return Task{Recognizer(width, layers), digit_strings(config.path("data.path")), transcribe, {length_ratio}};
  });
}
