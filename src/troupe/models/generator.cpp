#include "troupe/models/generator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/forward_pass.hpp"
#include "troupe/train/detail/inference.hpp"

namespace troupe::models {

namespace slot = detail::slot;

namespace {

/// A GPU needs many tokens at once. But a short prompt costs as much as a whole chunk, in every row.
std::int64_t chunk_for(Device device, std::int64_t rows) {
  return device.kind == Device::Kind::cpu ? 64 : std::clamp<std::int64_t>(2048 / rows, 64, 256);
}

}  // namespace

/// The compiled steps, and the cache that they work on.
class Generator::Steps {
 public:
  Steps(Decoder model, std::unique_ptr<detail::LoadedModel> own, detail::Inference weights, GeneratorSizes sizes)
      : model(std::move(model)),
        sizes(sizes),
        chunk(std::min<std::int64_t>(sizes.context, chunk_for(weights.device, sizes.rows))),
        own_(std::move(own)),
        weights_(std::move(weights)),
        cached_(sizes.rows),
        inputs_(weights_.executor.zeroed(2 * sizes.rows * chunk * sizeof(std::int32_t))),
        results_(weights_.executor.zeroed((likeliest_offset() + sizes.rows) * sizeof(float))),
        cache_(weights_.executor.zeroed(2 * layers() * table_spacing() * size_of(weights_.device.default_float))) {}

  const Decoder model;
  const GeneratorSizes sizes;
  const std::int64_t chunk;  ///< How many tokens of a prompt are read at once.

  std::int64_t vocabulary() const { return model.options().transformer.vocabulary; }

  /// Queues the work for what follows each text.
  void read(std::span<const Tokens> texts) {
    const auto fits = [&](const Tokens& text) {
      return !text.empty() && std::ssize(text) <= sizes.context && std::ranges::min(text) >= 0 &&
             std::ranges::max(text) < vocabulary();
    };
    detail::expect(
        std::ssize(texts) <= sizes.rows && std::ranges::all_of(texts, fits), "generate",
        fmt::format("at most {} texts of 1 to {} tokens, all in the model's vocabulary", sizes.rows, sizes.context));
    std::int64_t lacking = 0;
    for (std::size_t row = 0; row < texts.size(); ++row) lacking = std::max(lacking, rewind(row, texts[row]));
    for (; lacking > 1; lacking -= chunk) run(prompt_step_, chunk, texts, 1);
    run(token_step_, 1, texts, 0);
  }

  /// Of the token that follows each row's text: [rows, vocabulary].
  std::span<float> logits() {
    if (!logits_) logits_ = weights_.executor.backend().make_staging(sizes.rows * vocabulary() * sizeof(float));
    logits_->fetch(results_.get());
    return {reinterpret_cast<float*>(logits_->host().data()), static_cast<std::size_t>(sizes.rows * vocabulary())};
  }

  /// For each row, the token with the largest of those, or -1 unless their sum is finite. This moves far fewer bytes.
  Tokens likeliest() const {
    Tokens tokens(sizes.rows);
    weights_.executor.backend().download(std::as_writable_bytes(std::span(tokens)),
                                         results_.get() + (likeliest_offset() * sizeof(float)));
    return tokens;
  }

  /// The largest of the logits plus Gumbel noise is a draw from their softmax.
  Tokens drawn(float temperature, detail::RandomCounters counters) {
    struct Arguments {
      detail::RandomCounters counters;
      float temperature;
    };
    const Device device = weights_.device;
    if (!draw_) {
      draw_arguments_ = weights_.executor.zeroed(sizeof(Arguments));
      draw_ = weights_.compile([&] {
        detail::Trace::current()->samples = sizes.rows;
        const Tensor logits = detail::placeholder(slot::cache, 0, {DType::f32, {sizes.rows, vocabulary()}}, device);
        const Tensor scale = detail::placeholder(slot::batch, offsetof(Arguments, temperature) / sizeof(float),
                                                 {DType::f32, {}}, device);
        const Tensor noise = -log(-log(maximum(rand(logits.shape(), {device, DType::f32}), 0x1p-25)));
        const Tensor before =
            detail::placeholder(slot::results, likeliest_offset(), {DType::i32, {sizes.rows}}, device);
        return std::vector<detail::Assignment>{{before, where(before < 0, -1, argmax(logits + (scale * noise), -1))}};
      });
    }
    const Arguments arguments{counters, temperature};
    weights_.executor.backend().upload(draw_arguments_.get(), std::as_bytes(std::span(&arguments, 1)));
    draw_->replay(
        weights_.executor.slots(
            {{slot::batch, draw_arguments_.get()}, {slot::results, results_.get()}, {slot::cache, results_.get()}}),
        draw_->whole());
    return likeliest();
  }

  void forget() { std::ranges::fill(cached_, Tokens()); }

 private:
  std::int64_t likeliest_offset() const { return ((sizes.rows * vocabulary()) + 63) / 64 * 64; }
  std::int64_t layers() const { return model.options().transformer.layers; }
  Shape table_shape() const {
    return {sizes.rows, sizes.context, model.options().kv_heads * model.options().head_width};
  }
  std::int64_t table_spacing() const { return (element_count(table_shape()) + 127) / 128 * 128; }

  /// Forgets what a row's text no longer begins with, and always its last token. Returns how many it lacks then.
  std::int64_t rewind(std::size_t row, const Tokens& text) {
    Tokens& cached = cached_[row];
    cached.erase(std::mismatch(cached.begin(), cached.end(), text.begin(), text.end() - 1).first, cached.end());
    return std::ssize(text) - std::ssize(cached);
  }

  /// A row with too few tokens is filled up. What that writes to the cache lies behind its text, where it is
  /// overwritten before anything sees it. The last `held_back` tokens of each text are left for another step.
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
      const Tensor likeliest = where(isfinite(sum(logits, {-1})), argmax(logits, -1), -1);
      assignments.push_back(
          {detail::placeholder(slot::results, likeliest_offset(), likeliest.type(), device), likeliest});
    }
    return assignments;
  }

  std::unique_ptr<detail::LoadedModel> own_;
  detail::Inference weights_;
  std::vector<Tokens> cached_;  ///< What each row of the cache holds.
  detail::Memory inputs_, results_, cache_, draw_arguments_;
  std::unique_ptr<detail::Staging> logits_;
  std::unique_ptr<detail::Plan> prompt_step_, token_step_, draw_;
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
  steps_->read(texts);
  return steps_->logits().first(texts.size() * steps_->vocabulary());
}

Tokens Generator::draw_next(std::span<const Tokens> texts, float temperature, std::uint64_t key,
                            std::int64_t first_row) {
  steps_->read(texts);
  return temperature == 0 ? steps_->likeliest()
                          : steps_->drawn(temperature, {key, static_cast<std::uint64_t>(first_row)});
}

void Generator::forget() { steps_->forget(); }

void Generator::generate(std::span<const Tokens> prompts, const SamplingOptions& options,
                         const std::function<void(std::size_t, std::int32_t)>& emit) {
  check(options);
  const std::int64_t context = sizes().context;
  const std::int64_t vocabulary = steps_->vocabulary();
  std::vector<Tokens> texts;
  for (const Tokens& prompt : prompts)
    texts.emplace_back(prompt.end() - std::min(std::ssize(prompt), context), prompt.end());
  std::vector<bool> open(texts.size(), true);
  const bool is_greedy = options.temperature == 0 && options.repetition_penalty == 1;
  detail::ThreadPool samplers(is_greedy ? 1 : std::min(allowed_cores(), static_cast<int>(texts.size())));
  for (std::int64_t made = 0; made < options.tokens && std::ranges::count(open, true) > 0; ++made) {
    steps_->read(texts);
    Tokens next = is_greedy ? steps_->likeliest() : Tokens(texts.size(), -1);
    if (std::ranges::count(next, -1) > 0) {
      const std::span<float> logits = steps_->logits();
      const double chance = detail::unit_interval(detail::derive(options.seed, made));
      samplers.for_each(std::ssize(texts), [&](std::int64_t row) {
        if (open[row]) next[row] = sample(logits.subspan(row * vocabulary, vocabulary), texts[row], options, chance);
      });
    }
    for (std::size_t row = 0; row < texts.size(); ++row) {
      if (!open[row]) continue;
      Tokens& text = texts[row];
      open[row] = std::ranges::count(options.stop, next[row]) == 0;
      if (!open[row]) continue;
      emit(row, text.emplace_back(next[row]));
      if (std::ssize(text) > context) text.erase(text.begin(), text.end() - ((context + 1) / 2));
    }
  }
}

}  // namespace troupe::models
