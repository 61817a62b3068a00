#pragma once

#include <torch/torch.h>

/// A small CNN that knows nothing of Troupe. It has stochastic depth: a branch on a value, which no trace could hold.
struct Net : torch::nn::Module {
  torch::nn::Sequential stem = register_module("stem", stage(1, 16));
  torch::nn::Sequential middle = register_module("middle", stage(16, 32));
  torch::nn::Sequential residual = register_module("residual", stage(32, 32));
  torch::nn::Linear head;

  explicit Net(std::int64_t side)
      : head(register_module("head", torch::nn::Linear(32 * (side / 4) * (side / 4), 10))) {}

  torch::Tensor forward(const torch::Tensor& images) {
    constexpr double survival = 0.75;
    torch::Tensor x = torch::max_pool2d(middle->forward(torch::max_pool2d(stem->forward(images), 2)), 2);
    if (!is_training()) {
      x = x + survival * residual->forward(x);
    } else if (torch::rand({}).item<double>() < survival) {
      x = x + residual->forward(x);
    }
    return head(torch::dropout(x.flatten(1), 0.1, is_training()));
  }

  static torch::nn::Sequential stage(std::int64_t in, std::int64_t out) {
    using namespace torch::nn;
    return Sequential(Conv2d(Conv2dOptions(in, out, 3).padding(1).bias(false)), BatchNorm2d(out), ReLU());
  }
};
