#include "adapters/libtorch/output.hpp"
#include "adapters/libtorch/replica.hpp"

namespace troupe::libtorch::detail {
namespace {

class TorchWorkload final : public Workload {
 public:
  /// LibTorch tells a module's shapes only by making it, so this does, for a moment.
  TorchWorkload(std::function<Model()> make_model, const data::Splits& data, const Config& config)
      : make_model_(std::move(make_model)), data_(data) {
    const Job job = Job::read(config);
    config.require(!job.train.sharding.has_owners(), "train.strategy",
                   R"("auto" or "allreduce", the only one for a LibTorch model)");
    Model model = seeded_model(make_model_, job.seed);
    std::vector<std::string> names = model.module->named_parameters().keys();
    for (const std::string& name : model.module->named_buffers().keys()) names.push_back(name);
    foreign_ = troupe::detail::ForeignJob::read(config, data, names);
    const Trainee trainee(std::move(model), foreign_, torch::kCPU);
    foreign_.choose_metrics(config, [&](const auto& inputs, const auto& targets) {
      const Batch batch{upload(inputs, torch::kCPU), upload(targets, torch::kCPU)};
      return on_host(trainee.evaluate(batch, DType::f32), /*with_logits=*/true);
    });
    foreign_.outline.model = stored_types(trainee.tensors());
    foreign_.outline.micro_batch_matters = true;  // It may normalise over one, and draws random numbers for each.
  }

  const Outline& outline() const override { return foreign_.outline; }
  const data::Splits* data() const override { return &data_; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return with_short_errors(
        [&] { return make_torch_replica(seeded_model(make_model_, job.seed), foreign_, job, options); });
  }

  std::map<std::string, double> report(const Tally& tally) const override { return foreign_.report(tally); }

  std::map<std::string, CountTable> tables(const Tally& tally) const override { return foreign_.tables(tally); }

 private:
  std::function<Model()> make_model_;
  data::Splits data_;
  troupe::detail::ForeignJob foreign_;
};

}  // namespace

Task make_task(std::function<Model()> make_model, data::Splits data) {
  return Task([make_model = std::move(make_model), data = std::move(data)](const Config& config) {
    return with_short_errors([&] { return std::make_unique<TorchWorkload>(make_model, data, config); });
  });
}

}  // namespace troupe::libtorch::detail
