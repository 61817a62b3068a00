#pragma once

// Layers with PyTorch's parameter names, shapes and first values. Each computes in the dtype of its input.

#include <optional>

#include "troupe/nn/module.hpp"

namespace troupe::nn {

struct LinearOptions {
  bool bias = true;
  std::optional<Init> init;  ///< For the weight; the bias then starts at zero.
};

struct Linear : Module {
  Parameter weight;  ///< [out, in]
  Parameter bias;

  Linear(const Module& parent, const std::string& name, std::int64_t in, std::int64_t out,
         const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct Conv2dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  bool bias = true;
  std::optional<Init> init;  ///< For the weight; the bias then starts at zero.
};

struct Conv2d : Module {
  Parameter weight;  ///< [out, in, kernel, kernel]
  Parameter bias;
  Conv2dOptions options;

  Conv2d(const Module& parent, const std::string& name, std::int64_t in, std::int64_t out, std::int64_t kernel,
         const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
};

/// For x[batch, channels, ...]. In training it normalises within the micro-batch.
struct BatchNorm : Module {
  Parameter weight;
  Parameter bias;
  RunningStatistic running_mean;
  RunningStatistic running_var;
  double eps;

  BatchNorm(const Module& parent, const std::string& name, std::int64_t channels, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct LayerNorm : Module {
  Parameter weight;
  Parameter bias;
  double eps;

  LayerNorm(const Module& parent, const std::string& name, std::int64_t width, double eps = 1e-5);
  Tensor operator()(const Tensor& x) const;
};

struct RmsNorm : Module {
  Parameter weight;
  double eps;

  RmsNorm(const Module& parent, const std::string& name, std::int64_t width, double eps = 1e-5);
  Tensor operator()(const Tensor& x) const;
};

/// Its rows come in the job's precision.
struct Embedding : Module {
  Parameter weight;  ///< [count, width]

  Embedding(const Module& parent, const std::string& name, std::int64_t count, std::int64_t width,
            Init init = Init::normal(1));
  Tensor operator()(const Tensor& indices) const;
};

/// `dropout` in training, and nothing in evaluation.
struct Dropout : Module {
  double p;

  Dropout(const Module& parent, double p) : Module(parent, ""), p(p) {}
  Tensor operator()(const Tensor& x) const;
};

}  // namespace troupe::nn
