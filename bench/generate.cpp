// Troupe's side of the generation benchmark: a model of Llama 3.2 1B's shape, whose random weights are made on the
// device. Each case continues ROWS random prompts of PROMPT tokens by NEW more, and prints a line of JSON.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "troupe/core/error.hpp"
#include "troupe/models/generator.hpp"
#include "troupe/models/llama.hpp"

namespace {

using namespace troupe;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::int32_t vocabulary = 128'256;
constexpr int rounds = 3;

struct Times {
  Seconds whole;
  Seconds first_token;
};

/// The median round, after one that compiles. Each has new prompts, so that it finds nothing in the cache.
Times time_generation(models::Generator& generator, std::size_t prompt, const models::SamplingOptions& options) {
  std::vector<Times> times;
  for (int round = 0; round <= rounds; ++round) {
    std::mt19937 random(round);
    std::vector<models::Tokens> prompts(generator.sizes().rows, models::Tokens(prompt));
    for (models::Tokens& tokens : prompts) std::ranges::generate(tokens, [&] { return random() % vocabulary; });
    const auto start = Clock::now();
    std::optional<Clock::time_point> first;
    generator.generate(prompts, options, [&](std::size_t, std::int32_t) {
      if (!first) first = Clock::now();
    });
    if (round > 0) times.push_back({Clock::now() - start, first.value_or(start) - start});
  }
  std::ranges::sort(times, {}, &Times::whole);
  return times[rounds / 2];
}

}  // namespace

int main(int count, char** words) try {
  if (count < 7 || (count - 3) % 4 != 0)
    throw Error("usage: generate_bench DEVICE LAYERS (ROWS PROMPT NEW TEMPERATURE)...");
  Device device = Device::parse(words[1]);
  device.default_float = device.kind == Device::Kind::cuda ? DType::bf16 : DType::f32;
  const models::Llama model(
      {.transformer =
           {.vocabulary = vocabulary, .context = 131'072, .layers = std::stoi(words[2]), .heads = 32, .width = 2048},
       .kv_heads = 8,
       .hidden = 8192,
       .rope_theta = 500'000});
  for (int word = 3; word < count; word += 4) {
    const std::int64_t rows = std::stoi(words[word]);
    const std::int64_t prompt = std::stoi(words[word + 1]);
    const models::SamplingOptions options{.tokens = std::stoi(words[word + 2]),
                                          .temperature = std::stod(words[word + 3])};
    models::Generator generator(model, device, {.rows = rows, .context = prompt + options.tokens});
    const Times times = time_generation(generator, prompt, options);
    fmt::println(R"({{"rows":{},"prompt":{},"new":{},"temperature":{},"seconds_a_token":{},"first_token_seconds":{}}})",
                 rows, prompt, options.tokens, options.temperature,
                 times.whole.count() / static_cast<double>(options.tokens), times.first_token.count());
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
