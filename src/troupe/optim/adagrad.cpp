#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

class Adagrad final : public optim::Optimizer {
 public:
  explicit Adagrad(const optim::AdagradOptions& options) : options_(options) {
    const auto [lr_decay, weight_decay, initial_accumulator_value, eps] = options;
    detail::expect(lr_decay >= 0 && weight_decay >= 0 && initial_accumulator_value >= 0 && eps >= 0, "adagrad",
                   "no negative option");
  }

  std::vector<std::string> state_names() const override { return {"sum"}; }

  Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                 const optim::Progress& progress) const override {
    const auto [lr_decay, weight_decay, initial_accumulator_value, eps] = options_;
    const Tensor rate = progress.learning_rate / (1 + ((progress.step - 1) * lr_decay));
    const Tensor start = where(progress.step == 1, initial_accumulator_value, fill(progress.step, 0));
    const Tensor slope = weight_decay == 0 ? gradient : gradient + (weight_decay * parameter);
    state[0] = state[0] + start + square(slope);
    return parameter - (rate * slope / (sqrt(state[0]) + eps));
  }

 private:
  optim::AdagradOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::adagrad(const AdagradOptions& options) {
  return std::make_unique<Adagrad>(options);
}

std::unique_ptr<optim::Optimizer> detail::read_adagrad(const OptimizerKeys& keys) {
  return optim::adagrad({.lr_decay = keys.non_negative("lr_decay", 0),
                         .weight_decay = keys.non_negative("weight_decay", 0),
                         .initial_accumulator_value = keys.non_negative("initial_accumulator_value", 0),
                         .eps = keys.eps(optim::AdagradOptions().eps)});
}

}  // namespace troupe
