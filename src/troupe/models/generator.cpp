#include "troupe/models/generator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/forward_pass.hpp"
#include "troupe/train/detail/inference.hpp"

namespace troupe::models {

namespace slot = detail::slot;

/// The compiled steps, and the cache that they work on.
class Generator::Steps {
 public:
  Steps(Decoder model, std::unique_ptr<detail::LoadedModel> own, detail::Inference weights, GeneratorSizes sizes)
      : model(std::move(model)),
        sizes(sizes),
        chunk(std::min<std::int64_t>(sizes.context, weights.device.kind == Device::Kind::cpu ? 64 : 256)),
        own_(std::move(own)),
        weights_(std::move(weights)),
        logits_(sizes.rows * this->model.options().transformer.vocabulary),
        cached_(sizes.rows),
        inputs_(weights_.executor.zeroed(2 * sizes.rows * chunk * sizeof(std::int32_t))),
        results_(weights_.executor.zeroed(logits_.size() * sizeof(float))),
        cache_(weights_.executor.zeroed(2 * layers() * table_spacing() * size_of(weights_.device.default_float))) {}

  const Decoder model;
  const GeneratorSizes sizes;
  const std::int64_t chunk;  ///< How many tokens of a prompt are read at once.

  /// Forgets what a row's text no longer begins with, and always its last token. Returns how many it lacks then.
  std::int64_t rewind(std::size_t row, const Tokens& text) {
    Tokens& cached = cached_[row];
    cached.erase(std::mismatch(cached.begin(), cached.end(), text.begin(), text.end() - 1).first, cached.end());
    return std::ssize(text) - std::ssize(cached);
  }

  /// Has the cache take in up to a chunk of each text, short of its last token.
  void read_ahead(std::span<const Tokens> texts) { run(prompt_step_, chunk, texts, 1); }

  /// Has it take in the last tokens.
  std::span<float> finish(std::span<const Tokens> texts) {
    run(token_step_, 1, texts, 0);
    const auto logits = std::span(logits_).first(texts.size() * logits_.size() / sizes.rows);
    weights_.executor.backend().download(std::as_writable_bytes(logits), results_.get());
    return logits;
  }

 private:
  std::int64_t layers() const { return model.options().transformer.layers; }
  Shape table_shape() const {
    return {sizes.rows, sizes.context, model.options().kv_heads * model.options().head_width};
  }
  std::int64_t table_spacing() const { return (element_count(table_shape()) + 127) / 128 * 128; }

  /// A row with too few tokens is filled up. What that writes to the cache lies behind its text, where it is
  /// overwritten before anything sees it.
  void run(std::unique_ptr<detail::Plan>& step, std::int64_t length, std::span<const Tokens> texts,
           std::size_t held_back) {
    std::vector<std::int32_t> inputs(2 * sizes.rows * length);
    for (std::size_t row = 0; row < cached_.size(); ++row) {
      const auto first = static_cast<std::int32_t>(cached_[row].size());
      for (std::int32_t i = 0; i < length; ++i) {
        inputs[((sizes.rows + row) * length) + i] = first + i;
        if (row >= texts.size() || cached_[row].size() + held_back >= texts[row].size()) continue;
        inputs[(row * length) + i] = cached_[row].emplace_back(texts[row][first + i]);
      }
    }
    if (!step) step = weights_.compile([&] { return trace(length, held_back == 0); });
    detail::Executor& executor = weights_.executor;
    executor.backend().upload(inputs_.get(), std::as_bytes(std::span(inputs)));
    step->replay(
        executor.slots({{slot::batch, inputs_.get()}, {slot::results, results_.get()}, {slot::cache, cache_.get()}}),
        step->whole());
  }

  std::vector<detail::Assignment> trace(std::int64_t length, bool with_logits) const {
    const Device device = weights_.device;
    KeyValueCache before;
    for (std::int64_t i = 0; i < 2 * layers(); ++i) {
      (i % 2 == 0 ? before.keys : before.values)
          .push_back(
              detail::placeholder(slot::cache, i * table_spacing(), {device.default_float, table_shape()}, device));
    }
    const auto inputs = unbind(detail::placeholder(slot::batch, 0, {DType::i32, {2, sizes.rows, length}}, device));
    KeyValueCache after = before;
    const Tensor states = model.states(inputs[0], {.positions = inputs[1], .cache = &after});

    std::vector<detail::Assignment> assignments;
    for (std::int64_t layer = 0; layer < layers(); ++layer) {
      assignments.push_back({before.keys[layer], after.keys[layer]});
      assignments.push_back({before.values[layer], after.values[layer]});
    }
    if (with_logits) {
      const Tensor logits = cast(model.logits(states), DType::f32);
      assignments.push_back({detail::placeholder(slot::results, 0, logits.type(), device), logits});
    }
    return assignments;
  }

  std::unique_ptr<detail::LoadedModel> own_;
  detail::Inference weights_;
  std::vector<float> logits_;
  std::vector<Tokens> cached_;  ///< What each row of the cache holds.
  detail::Memory inputs_, results_, cache_;
  std::unique_ptr<detail::Plan> prompt_step_, token_step_;
};

namespace {

GeneratorSizes checked(GeneratorSizes sizes, const Decoder& model) {
  const std::int64_t longest = model.options().transformer.context;
  detail::expect(sizes.rows >= 1 && sizes.context >= 1 && sizes.context <= longest, "a generator",
                 fmt::format("at least one row, and a context from 1 to the model's {}", longest));
  return sizes;
}

}  // namespace

Generator::Generator(const Decoder& model, Device device, GeneratorSizes sizes) {
  checked(sizes, model);
  const Tensor token = detail::placeholder(slot::batch, 0, {DType::i32, {1, 1}}, device);
  auto own = std::make_unique<detail::LoadedModel>(
      model, [&] { return model.logits(model.states(token, {.positions = token})); }, device);
  const detail::Inference weights = own->inference();
  steps_ = std::make_unique<Steps>(model, std::move(own), weights, sizes);
}

Generator::Generator(const Decoder& model, const detail::Inference& weights, GeneratorSizes sizes)
    : steps_(std::make_unique<Steps>(model, nullptr, weights, checked(sizes, model))) {}

Generator::~Generator() = default;

const GeneratorSizes& Generator::sizes() const { return steps_->sizes; }

std::span<float> Generator::next_logits(std::span<const Tokens> texts) {
  const std::int64_t vocabulary = steps_->model.options().transformer.vocabulary;
  const auto fits = [&](const Tokens& text) {
    return !text.empty() && std::ssize(text) <= sizes().context && std::ranges::min(text) >= 0 &&
           std::ranges::max(text) < vocabulary;
  };
  detail::expect(
      std::ssize(texts) <= sizes().rows && std::ranges::all_of(texts, fits), "generate",
      fmt::format("at most {} texts of 1 to {} tokens, all in the model's vocabulary", sizes().rows, sizes().context));
  std::int64_t lacking = 0;
  for (std::size_t row = 0; row < texts.size(); ++row) lacking = std::max(lacking, steps_->rewind(row, texts[row]));
  for (; lacking > 1; lacking -= steps_->chunk) steps_->read_ahead(texts);
  return steps_->finish(texts);
}

void Generator::generate(std::span<const Tokens> prompts, const SamplingOptions& options,
                         const std::function<void(std::size_t, std::int32_t)>& emit) {
  check(options);
  const std::int64_t context = sizes().context;
  const auto vocabulary = static_cast<std::size_t>(steps_->model.options().transformer.vocabulary);
  std::vector<Tokens> texts;
  for (const Tokens& prompt : prompts)
    texts.emplace_back(prompt.end() - std::min(std::ssize(prompt), context), prompt.end());
  std::vector<bool> open(texts.size(), true);
  for (std::int64_t made = 0; made < options.tokens && std::ranges::count(open, true) > 0; ++made) {
    const std::span<float> logits = next_logits(texts);
    const double chance = detail::unit_interval(detail::derive(options.seed, made));
    for (std::size_t row = 0; row < texts.size(); ++row) {
      if (!open[row]) continue;
      Tokens& text = texts[row];
      const std::int32_t token = sample(logits.subspan(row * vocabulary, vocabulary), text, options, chance);
      open[row] = std::ranges::count(options.stop, token) == 0;
      if (!open[row]) continue;
      emit(row, text.emplace_back(token));
      if (std::ssize(text) > context) text.erase(text.begin(), text.end() - ((context + 1) / 2));
    }
  }
}

}  // namespace troupe::models
