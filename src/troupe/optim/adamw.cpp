#include "troupe/core/detail/keys.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

class AdamW final : public optim::Optimizer {
 public:
  explicit AdamW(const optim::AdamWOptions& options) : options_(options) {}

  std::vector<std::string> state_names() const override { return {"exp_avg", "exp_avg_sq"}; }

  Tensor update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                const optim::Progress& progress) const override {
    const auto [beta1, beta2, eps, weight_decay] = options_;
    // 1 - beta^step, without the cancellation that f32 would suffer in the first steps.
    const auto correction = [&](double beta) { return -expm1(progress.step * std::log(beta)); };
    const Tensor step_size = progress.learning_rate / correction(beta1);
    const Tensor deviation_scale = rsqrt(correction(beta2));
    const Tensor decay = 1 - (progress.learning_rate * weight_decay);

    Tensor& mean = state[0];
    Tensor& mean_square = state[1];
    mean = (beta1 * mean) + ((1 - beta1) * gradient);
    mean_square = (beta2 * mean_square) + ((1 - beta2) * square(gradient));
    return (decay * parameter) - (step_size * mean / ((sqrt(mean_square) * deviation_scale) + eps));
  }

 private:
  optim::AdamWOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::adamw(const AdamWOptions& options) { return std::make_unique<AdamW>(options); }

std::unique_ptr<optim::Optimizer> detail::read_adamw(const Config& config) {
  const optim::AdamWOptions defaults;
  const auto betas = config.get("optimizer.betas", std::vector{defaults.beta1, defaults.beta2});
  config.require(betas.size() == 2 && std::ranges::all_of(betas, [](double beta) { return beta >= 0 && beta < 1; }),
                 "optimizer.betas", "two numbers from 0 up to, not including, 1");
  const double eps = read_non_negative(config, "optimizer.eps", defaults.eps);
  config.require(eps >= 1e-37, "optimizer.eps", "at least 1e-37, since a gradient of 0 is divided by it");
  return optim::adamw({.beta1 = betas[0],
                       .beta2 = betas[1],
                       .eps = eps,
                       .weight_decay = read_non_negative(config, "optimizer.weight_decay", defaults.weight_decay)});
}

}  // namespace troupe
