#pragma once

#include "troupe/nn/layers.hpp"

namespace troupe::models {

struct MlpOptions {
  std::int64_t inputs = 0;
  std::vector<std::int64_t> hidden;
  std::int64_t outputs = 0;
  double dropout = 0;
};

/// Flattens each sample; then Linear, ReLU and dropout for each hidden size ("hidden.N"); then a last Linear ("head").
class Mlp : public nn::Module {
 public:
  explicit Mlp(const MlpOptions& options) : Mlp(Module(), "", options) {}
  Mlp(const Module& parent, const std::string& name, const MlpOptions& options);

  Tensor operator()(const Tensor& x) const;

 private:
  std::vector<nn::Linear> hidden_;
  nn::Dropout dropout_;
  nn::Linear head_;
};

}  // namespace troupe::models
