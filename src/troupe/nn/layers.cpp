#include "troupe/nn/layers.hpp"

#include <array>
#include <cmath>

#include "troupe/graph/detail/eager.hpp"
#include "troupe/graph/detail/trace.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/embedding.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/normalization.hpp"
#include "troupe/ops/random.hpp"

namespace troupe::nn {
namespace {

Init by_fan_in(std::int64_t fan_in) {
  return Init::uniform(fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0);
}

template <class Options>
Parameter make_bias(const Module& owner, std::int64_t size, std::int64_t fan_in, const Options& options) {
  if (!options.bias) return {};
  return {owner, "bias", {size}, options.init ? Init::constant(0) : by_fan_in(fan_in)};
}

}  // namespace

Linear::Linear(const Module& parent, const std::string& name, std::int64_t in, std::int64_t out,
               const LinearOptions& options)
    : Module(parent, name),
      weight(*this, "weight", {out, in}, options.init.value_or(by_fan_in(in))),
      bias(make_bias(*this, out, in, options)) {}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

template <int Dims>
Conv<Dims>::Conv(const Module& parent, const std::string& name, std::int64_t in, std::int64_t out, const Sizes& kernel,
                 const ConvOptions& options)
    : Module(parent, name), options(options) {
  const std::int64_t groups = options.groups;
  detail::expect(groups >= 1 && in % groups == 0 && out % groups == 0, name, "groups that divide the channels evenly");
  Shape shape = detail::resolve_sizes(name, "a kernel size", kernel, Dims, 1);
  shape.insert(shape.begin(), (options.transposed ? out : in) / groups);
  const std::int64_t fan_in = element_count(shape);
  shape.insert(shape.begin(), options.transposed ? in : out);
  weight = {*this, "weight", shape, options.init.value_or(by_fan_in(fan_in))};
  weight.set_output_dim(options.transposed ? 1 : 0);
  bias = make_bias(*this, out, fan_in, options);
}

template <int Dims>
Tensor Conv<Dims>::operator()(const Tensor& x) const {
  return convolution(x, weight, bias,
                     {options.stride, options.padding, options.dilation, options.groups, options.transposed,
                      options.output_padding, options.algorithm});
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;

BatchNorm::BatchNorm(const Module& parent, const std::string& name, std::int64_t channels,
                     const BatchNormOptions& options)
    : Module(parent, name),
      weight(*this, "weight", {channels}, Init::constant(1)),
      bias(*this, "bias", {channels}, Init::constant(0)),
      running_mean(*this, "running_mean", {channels}, 0, options.momentum),
      running_var(*this, "running_var", {channels}, 1, options.momentum),
      eps(options.eps) {}

Tensor BatchNorm::operator()(const Tensor& x) const {
  if (!training()) return batch_norm(x, weight, bias, running_mean.value(), running_var.value(), eps);
  const BatchNormResult result = batch_norm(x, weight, bias, eps);
  // Outside a step the statistics are computed now. Without y, each of them would run all the layers before it again.
  if (detail::Trace::current() == nullptr) detail::evaluate(std::array{result.output, result.mean, result.variance});
  running_mean.observe(result.mean);
  running_var.observe(result.variance);
  return result.output;
}

LayerNorm::LayerNorm(const Module& parent, const std::string& name, std::int64_t width, double eps)
    : Module(parent, name),
      weight(*this, "weight", {width}, Init::constant(1)),
      bias(*this, "bias", {width}, Init::constant(0)),
      eps(eps) {}

Tensor LayerNorm::operator()(const Tensor& x) const { return layer_norm(x, weight, bias, eps); }

GroupNorm::GroupNorm(const Module& parent, const std::string& name, std::int64_t groups, std::int64_t channels,
                     double eps)
    : Module(parent, name),
      weight(*this, "weight", {channels}, Init::constant(1)),
      bias(*this, "bias", {channels}, Init::constant(0)),
      groups(groups),
      eps(eps) {}

Tensor GroupNorm::operator()(const Tensor& x) const { return group_norm(x, groups, weight, bias, eps); }

RmsNorm::RmsNorm(const Module& parent, const std::string& name, std::int64_t width, double eps)
    : Module(parent, name), weight(*this, "weight", {width}, Init::constant(1)), eps(eps) {}

Tensor RmsNorm::operator()(const Tensor& x) const { return rms_norm(x, weight, eps); }

Embedding::Embedding(const Module& parent, const std::string& name, std::int64_t count, std::int64_t width, Init init)
    : Module(parent, name), weight(*this, "weight", {count, width}, init) {
  weight.set_output_dim(1);
  detail::ModuleAccess::variables(*this).at("weight")->is_embedding = true;
}

Tensor Embedding::operator()(const Tensor& indices) const { return embedding(indices, weight); }

Tensor Dropout::operator()(const Tensor& x) const { return training() ? dropout(x, p) : x; }

}  // namespace troupe::nn
