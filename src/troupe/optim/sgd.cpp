#include "troupe/core/detail/keys.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

class Sgd final : public optim::Optimizer {
 public:
  explicit Sgd(const optim::SgdOptions& options) : options_(options) {}

  std::vector<std::string> state_names() const override {
    return options_.momentum == 0 ? std::vector<std::string>{} : std::vector<std::string>{"momentum_buffer"};
  }

  Tensor update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                const optim::Progress& progress) const override {
    const auto [momentum, dampening, weight_decay, nesterov] = options_;
    Tensor direction = weight_decay == 0 ? gradient : gradient + (weight_decay * parameter);
    if (momentum != 0) {
      Tensor& velocity = state[0];
      velocity = (momentum * velocity) + (where(progress.step == 1, 1.0, 1 - dampening) * direction);
      direction = nesterov ? direction + (momentum * velocity) : velocity;
    }
    return parameter - (progress.learning_rate * direction);
  }

 private:
  optim::SgdOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::sgd(const SgdOptions& options) { return std::make_unique<Sgd>(options); }

std::unique_ptr<optim::Optimizer> detail::read_sgd(const Config& config) {
  const optim::SgdOptions options{.momentum = read_non_negative(config, "optimizer.momentum", 0),
                                  .dampening = read_non_negative(config, "optimizer.dampening", 0),
                                  .weight_decay = read_non_negative(config, "optimizer.weight_decay", 0),
                                  .nesterov = config.get("optimizer.nesterov", false)};
  config.require(!options.nesterov || (options.momentum > 0 && options.dampening == 0), "optimizer.nesterov",
                 "false, unless there is momentum and no dampening");
  return optim::sgd(options);
}

}  // namespace troupe
