#include "troupe/models/resnet.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "troupe/graph/autodiff.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/pooling.hpp"

namespace troupe::models {
namespace {

std::array<int, 4> blocks_by_stage(int depth) {
  const std::map<int, std::array<int, 4>> table{
      {18, {2, 2, 2, 2}}, {34, {3, 4, 6, 3}}, {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};
  detail::expect(table.contains(depth), "resnet", "a depth of 18, 34, 50, 101 or 152");
  return table.at(depth);
}

/// From 50 layers on, a block is a bottleneck: four times as wide outside as inside.
std::int64_t expansion(int depth) { return depth >= 50 ? 4 : 1; }

}  // namespace

struct ResNet::UnitShape {
  std::int64_t in, out, kernel, stride = 1;
};

/// torchvision's for its two layers, and transformers' for the whole.
struct ResNet::UnitNames {
  std::string conv, norm, whole;
};

ResNet::Unit ResNet::make_unit(const Module& parent, const UnitNames& names, const UnitShape& shape) const {
  const std::string conv = options_.transformers_names ? names.whole + ".convolution" : names.conv;
  const std::string norm = options_.transformers_names ? names.whole + ".normalization" : names.norm;
  const auto [in, out, kernel, stride] = shape;
  const auto init = nn::Init::normal(std::sqrt(2 / static_cast<double>(out * kernel * kernel)));
  return {{parent, conv, in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false, .init = init}},
          {parent, norm, out}};
}

ResNet::Block ResNet::make_block(const Module& place, const std::vector<UnitShape>& shapes) const {
  Block block;
  UnitShape shortcut{shapes.front().in, shapes.back().out, 1};
  for (const UnitShape& shape : shapes) {
    const std::string number = std::to_string(block.units.size() + 1);
    block.units.push_back(
        make_unit(place, {"conv" + number, "bn" + number, fmt::format("layer.{}", block.units.size())}, shape));
    shortcut.stride *= shape.stride;
  }
  if (shortcut.in != shortcut.out || shortcut.stride != 1)
    block.shortcut = make_unit(place, {"downsample.0", "downsample.1", "shortcut"}, shortcut);
  return block;
}

ResNet::ResNet(const ResNetOptions& options)
    : options_(options),
      stem_(make_unit(*this, {"conv1", "bn1", "resnet.embedder.embedder"}, {options.channels, options.width, 7, 2})),
      head_(*this, options.transformers_names ? "classifier.1" : "fc", 8 * options.width * expansion(options.depth),
            options.classes) {
  std::int64_t in = options.width;
  for (int stage = 0; const int blocks : blocks_by_stage(options.depth)) {
    const std::int64_t width = options.width << stage++;
    const std::int64_t out = width * expansion(options.depth);
    for (int i = 0; i < blocks; ++i, in = out) {
      const Module place(*this, options.transformers_names
                                    ? fmt::format("resnet.encoder.stages.{}.layers.{}", stage - 1, i)
                                    : fmt::format("layer{}.{}", stage, i));
      const std::int64_t stride = stage > 1 && i == 0 ? 2 : 1;
      blocks_.push_back(out == width ? make_block(place, {{in, width, 3, stride}, {width, out, 3}})
                                     : make_block(place, {{in, width, 1}, {width, width, 3, stride}, {width, out, 1}}));
    }
  }
}

Tensor ResNet::Block::operator()(const Tensor& x) const {
  const Tensor residual = shortcut ? (*shortcut)(x) : x;
  Tensor y = units.front()(x);
  for (std::size_t i = 1; i < units.size(); ++i) y = units[i](relu(y));
  return relu(y + residual);
}

Tensor ResNet::features(const Tensor& images) const {
  Tensor x = max_pool2d(relu(stem_(images)), 3, {.stride = 2, .padding = 1});
  for (const Block& block : blocks_) x = options_.checkpoint_blocks ? checkpoint([&] { return block(x); }) : block(x);
  return global_average_pool(x);
}

}  // namespace troupe::models
