#include "adapters/libtorch/replica.hpp"

namespace troupe::libtorch {
namespace detail {
namespace {

class TorchWorkload final : public Workload {
 public:
  /// LibTorch tells a module's shapes only by making it, so this does, for a moment.
  TorchWorkload(std::function<Model()> make_model, const data::Splits& data, const Config& config)
      : make_model_(std::move(make_model)) {
    const Job job = Job::read(config);
    config.require(job.train.strategy == Job::Strategy::allreduce, "train.strategy",
                   R"("allreduce", the only one for a LibTorch model)");
    Model model = seeded_model(make_model_, job.seed);
    foreign_ = troupe::detail::ForeignJob::read(config, data, model.module->named_parameters().keys());
    foreign_.outline.model = stored_types(Trainee(std::move(model), foreign_, torch::kCPU).tensors());
  }

  const Outline& outline() const override { return foreign_.outline; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return with_short_errors(
        [&] { return make_torch_replica(seeded_model(make_model_, job.seed), foreign_, job, options); });
  }

  std::map<std::string, double> report(const Tally& tally) const override {
    std::map<std::string, double> values;
    for (const auto& [name, sums] : tally.sums) values[name] = sums.at(1) > 0 ? sums[0] / sums[1] : 0;
    return values;
  }

 private:
  std::function<Model()> make_model_;
  troupe::detail::ForeignJob foreign_;
};

}  // namespace

Task make_task(std::function<Model()> make_model, data::Splits data) {
  return Task([make_model = std::move(make_model), data = std::move(data)](const Config& config) {
    return with_short_errors([&] { return std::make_unique<TorchWorkload>(make_model, data, config); });
  });
}

}  // namespace detail

Output classification(const torch::Tensor& logits, const torch::Tensor& targets) {
  if (logits.dim() == 0 || logits.sizes().slice(0, logits.dim() - 1) != targets.sizes()) {
    throw InputError(c10::str("classification expects logits[..., classes] and targets[...], got ", logits.sizes(),
                              " and ", targets.sizes()));
  }
  constexpr std::int64_t ignored = -1;
  const torch::Tensor rows = logits.reshape({-1, logits.size(-1)}).to(torch::kFloat);
  const torch::Tensor classes = targets.reshape({-1}).to(torch::kLong).clamp_min(ignored);
  return {.loss = torch::cross_entropy_loss(rows, classes, {}, at::Reduction::Sum, ignored),
          .count = classes.ge(0).sum(),
          .logits = logits,
          .targets = targets};
}

Output regression(const torch::Tensor& predictions, const torch::Tensor& targets) {
  if (predictions.sizes() != targets.sizes()) {
    throw InputError(c10::str("regression expects a prediction for each target, got ", predictions.sizes(), " and ",
                              targets.sizes()));
  }
  return {.loss = (predictions.to(torch::kFloat) - targets).square().sum(), .count = torch::tensor(targets.numel())};
}

}  // namespace troupe::libtorch
