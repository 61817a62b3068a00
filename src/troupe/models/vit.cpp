#include "troupe/models/vit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/table.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

const nn::Init vit_init = nn::Init::normal(0.02);

bool is_dino(const VitOptions& options) { return options.family == VitOptions::Family::dinov2; }

EncoderBlock vit_block(const VitOptions& options) {
  const bool dino = is_dino(options);
  return {.query_key_value = {"attention.attention.query", "attention.attention.key", "attention.attention.value"},
          .attention_norm = dino ? "norm1" : "layernorm_before",
          .mlp_in = dino ? "mlp.fc1" : "intermediate.dense",
          .mlp_out = dino ? "mlp.fc2" : "output.dense",
          .mlp_norm = dino ? "norm2" : "layernorm_after",
          .attention_scale = dino ? "layer_scale1.lambda1" : "",
          .mlp_scale = dino ? "layer_scale2.lambda1" : "",
          .normalizes_first = true};
}

std::int64_t patches_a_side(const VitOptions& options) {
  detail::expect(options.patch >= 1 && options.image_size >= options.patch, "a vision transformer",
                 "room for a patch in its images");
  return options.image_size / options.patch;
}

/// The matrix [to, from] of PyTorch's bicubic interpolation along one axis: Keys' kernel with a = -0.75.
Tensor bicubic_weights(std::int64_t to, std::int64_t from, Device device) {
  return detail::shared_table("bicubic", {to, from}, device, [&](std::int64_t row, std::int64_t column) {
    constexpr double a = -0.75;
    const double centre =
        ((static_cast<double>(row) + 0.5) * static_cast<double>(from) / static_cast<double>(to)) - 0.5;
    const auto below = static_cast<std::int64_t>(std::floor(centre));
    double weight = 0;
    for (std::int64_t tap = below - 1; tap <= below + 2; ++tap) {
      if (std::clamp<std::int64_t>(tap, 0, from - 1) != column) continue;
      const double d = std::abs(centre - static_cast<double>(tap));
      weight += d <= 1 ? ((((a + 2) * d) - (a + 3)) * d * d) + 1 : a * (d - 1) * (d - 2) * (d - 2);
    }
    return weight;
  });
}

}  // namespace

Vit::Vit(const VitOptions& options)
    : options_(options),
      body_(*this, is_dino(options) ? "dinov2" : "vit"),
      patches_(body_, "embeddings.patch_embeddings.projection", options.channels, options.encoder.width, options.patch,
               {.init = vit_init}),
      class_token_(body_, "embeddings.cls_token", {1, 1, options.encoder.width}, vit_init),
      positions_(body_, "embeddings.position_embeddings",
                 {1, 1 + (patches_a_side(options) * patches_a_side(options)), options.encoder.width}, vit_init),
      encoder_(body_, "encoder.layer", vit_block(options), options.encoder),
      norm_(body_, "layernorm", options.encoder.width, options.encoder.eps),
      head_(*this, "classifier", (is_dino(options) ? 2 : 1) * options.encoder.width, options.outputs,
            {.init = vit_init}),
      dropout_(*this, options.encoder.dropout) {
  if (!is_dino(options)) return;
  // Only pretraining reads it, but transformers expects it in the file.
  const nn::Parameter mask(body_, "embeddings.mask_token", {1, options.encoder.width}, nn::Init::constant(0));
}

Tensor Vit::features(const Tensor& images) const {
  const auto first = [](const Tensor& states) { return squeeze(slice(states, 1, 0, 1), 1); };
  if (!is_dino(options_)) return norm_(encoder_(embed(images), {.wanted = first}));
  const Tensor states = norm_(encoder_(embed(images)));
  const auto parts = split(states, {1, states.size(1) - 1}, 1);
  return concat({squeeze(parts[0], 1), cast(mean(parts[1], {1}), states.dtype())}, 1);
}

/// A convolution whose stride is its kernel's size is one matrix product.
Tensor Vit::embed(const Tensor& images) const {
  const std::int64_t patch = options_.patch;
  detail::expect(
      images.rank() == 4 && images.size(1) == options_.channels && std::min(images.size(2), images.size(3)) >= patch,
      "a vision transformer", fmt::format("images[batch, {0}, {1} or more, {1} or more]", options_.channels, patch),
      {images});
  const std::int64_t batch = images.size(0);
  const std::int64_t rows = images.size(2) / patch;
  const std::int64_t columns = images.size(3) / patch;
  const Tensor whole = slice(slice(images, 2, 0, rows * patch), 3, 0, columns * patch);
  const Tensor cut = permute(reshape(whole, {batch, -1, rows, patch, columns, patch}), {0, 2, 4, 3, 5, 1});
  const Tensor matrix = flatten(permute(cast(patches_.weight, images.dtype()), {0, 2, 3, 1}), 1);
  const Tensor patches = linear(reshape(cut, {batch, rows * columns, -1}), matrix, cast(patches_.bias, images.dtype()));
  const Tensor x = concat({expand(cast(class_token_, patches.dtype()), {batch, -1, -1}), patches}, 1);
  return dropout_(x + cast(positions(rows, columns), x.dtype()));
}

Tensor Vit::positions(std::int64_t rows, std::int64_t columns) const {
  const std::int64_t side = patches_a_side(options_);
  if (rows == side && columns == side) return positions_;
  const auto parts = split(positions_, {1, side * side}, 1);
  const Device device = parts[1].device();
  const Tensor by_rows = matmul(bicubic_weights(rows, side, device), reshape(parts[1], {side, -1}));
  const Tensor grid = matmul(bicubic_weights(columns, side, device), reshape(by_rows, {rows, side, -1}));
  return concat({parts[0], reshape(grid, {1, rows * columns, -1})}, 1);
}

}  // namespace troupe::models
