#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

class Sgd final : public optim::Optimizer {
 public:
  explicit Sgd(const optim::SgdOptions& options) : options_(options) {
    const auto [momentum, dampening, weight_decay, nesterov] = options;
    detail::expect(momentum >= 0 && dampening >= 0 && weight_decay >= 0, "sgd", "no negative option");
    detail::expect(!nesterov || (momentum > 0 && dampening == 0), "sgd",
                   "nesterov only with momentum and no dampening");
  }

  std::vector<std::string> state_names() const override {
    return options_.momentum == 0 ? std::vector<std::string>{} : std::vector<std::string>{"momentum_buffer"};
  }

  Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                 const optim::Progress& progress) const override {
    const auto [momentum, dampening, weight_decay, nesterov] = options_;
    Tensor direction = weight_decay == 0 ? gradient : gradient + (weight_decay * parameter);
    if (momentum != 0) {
      Tensor& velocity = state[0];
      velocity = (momentum * velocity) + (where(progress.step == 1, fill(progress.step, 1), 1 - dampening) * direction);
      direction = nesterov ? direction + (momentum * velocity) : velocity;
    }
    return parameter - (progress.learning_rate * direction);
  }

 private:
  optim::SgdOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::sgd(const SgdOptions& options) { return std::make_unique<Sgd>(options); }

std::unique_ptr<optim::Optimizer> detail::read_sgd(const OptimizerKeys& keys) {
  const optim::SgdOptions options{.momentum = keys.non_negative("momentum", 0),
                                  .dampening = keys.non_negative("dampening", 0),
                                  .weight_decay = keys.non_negative("weight_decay", 0),
                                  .nesterov = keys.flag("nesterov", false)};
  keys.config.require(!options.nesterov || (options.momentum > 0 && options.dampening == 0), keys.key("nesterov"),
                      "false, unless there is momentum and no dampening");
  return optim::sgd(options);
}

}  // namespace troupe
