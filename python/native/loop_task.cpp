#include "python/native/loop_task.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "python/native/tensors.hpp"

namespace troupe::python {

namespace nb = nanobind;

namespace {

using FrozenTensors = std::map<std::string, FrozenTensor>;

Outline outline_from(nb::handle given) {
  const auto number = [&](const char* name) { return nb::cast<std::uint64_t>(given.attr(name)); };
  Outline outline{.train_samples = static_cast<std::int64_t>(number("train_samples")),
                  .valid_samples = static_cast<std::int64_t>(number("valid_samples")),
                  .data_fingerprint = number("data_fingerprint"),
                  .frozen_fingerprint = number("frozen_fingerprint"),
                  .metrics = {{"loss"}},
                  .micro_batch_matters = true,  // A model may normalise over one, and draws random numbers for each.
                  .most_sharded = Job::Strategy::allreduce};
  for (const auto& [name, shape] : nb::cast<std::map<std::string, Shape>>(given.attr("shapes")))
    outline.model[name] = {DType::f32, shape};
  for (const auto& [name, higher_is_better] :
       nb::cast<std::vector<std::pair<std::string, bool>>>(given.attr("metrics"))) {
    outline.metrics.push_back({name, higher_is_better});
    outline.figures.push_back(name);
  }
  return outline;
}

/// Only a coordinator reads them, in a process whose main thread has let go of the GIL or waits between micro-batches.
FrozenTensors frozen_from(nb::handle given, const Outline& outline) {
  FrozenTensors tensors;
  for (const auto& [name, dtype] : nb::cast<std::map<std::string, std::string>>(given.attr("frozen"))) {
    tensors[name] = {dtype, outline.model.at(name).shape, [given, name] {
                       const nb::gil_scoped_acquire gil;
                       const nb::object array = given.attr("read_frozen")(name);
                       const std::span<const std::byte> bytes = bytes_in(array);
                       return std::vector(bytes.begin(), bytes.end());
                     }};
  }
  return tensors;
}

class LoopWorkload final : public Workload {
 public:
  LoopWorkload(const Config& config, Outline outline, FrozenTensors frozen, const std::optional<Loop>& loop)
      : outline_(std::move(outline)),
        frozen_(std::move(frozen)),
        loop_(loop),
        first_weights_(config.get<std::string>("script.first_weights")) {
    const Job job = Job::read(config);
    config.require(!job.train.sharding.has_owners(), "train.strategy",
                   R"("auto" or "allreduce", the only one for a PyTorch loop)");
    config.require(job.train.precision == DType::f32, "train.precision",
                   R"("f32"; for bf16, use torch.autocast in the loop)");
    // They only describe the script, so that a run notices when it is resumed with another optimizer.
    for (const char* const key : {"script.name", "optimizer.kind", "optimizer.settings"}) config.get<std::string>(key);
  }

  const Outline& outline() const override { return outline_; }
  FrozenTensors frozen(const Job& /*job*/) const override { return frozen_; }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    return make_loop_replica(loop_.value(), outline_, job, options, first_weights_);
  }

  std::map<std::string, double> report(const Tally& tally) const override {
    std::map<std::string, double> means;
    for (const auto& [name, sums] : tally.sums) means[name] = sums.at(1) > 0 ? sums[0] / sums[1] : NAN;
    return means;
  }

 private:
  Outline outline_;
  FrozenTensors frozen_;
  std::optional<Loop> loop_;
  std::string first_weights_;
};

}  // namespace

TaskFactory loop_task(nb::handle outline, const std::optional<Loop>& loop) {
  const Outline ours = outline_from(outline);
  Task task([ours, frozen = frozen_from(outline, ours), loop](const Config& config) {
    return std::make_unique<LoopWorkload>(config, ours, frozen, loop);
  });
  return [task = std::move(task)](const Config& /*config*/) { return task; };
}

}  // namespace troupe::python
