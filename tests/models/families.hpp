#pragma once

// The small models of tests/reference/decoders.py, as published folders.

#include "tests/core/fixtures.hpp"
#include "tests/core/variables.hpp"
#include "tests/library/fixtures.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::testing {

class WithFamilies : public OnDevice {
 protected:
  WithFamilies() { variables_.set("XDG_CACHE_HOME", (folder_.path() / "cache").string()); }

  /// For each model, its config.json as it was published and as transformers saves it today.
  static const detail::Json& configs() {
    static const detail::Json all = detail::read_json(in_checkout("tests/reference/decoders.json"), 1 << 20);
    return all;
  }

  static const HostTensor& inputs() { return reference("decoders").at("inputs"); }
  static const HostTensor& targets() { return reference("decoders").at("targets"); }
  static NamedTensors weights(const std::string& name) { return with_prefix(reference("decoders"), name + ".state."); }

  /// A job that starts from a new folder with these files.
  Config job_from(const detail::Json& config, const NamedTensors& tensors, const std::string& keys = "") {
    const std::string name = "model-" + std::to_string(++folders_);
    folder_.write(name + "/config.json", config.dump());
    safetensors::save(tensors, folder_.path() / name / "model.safetensors");
    return Config::parse("model.from = '" + name + "'\n" + keys, folder_.path() / "job.toml");
  }

  models::Decoder model(const std::string& name, const std::string& keys = "") {
    const models::Decoder made = jobs::builtin_language_model(job_from(configs().at(name).at(0), weights(name), keys));
    made.to(device());
    made.train(false);
    return made;
  }

  /// Next-token prediction on the reference's two rows, which are also the validation data.
  static Task task_of(const models::Decoder& model) {
    const auto rows = rows_of(inputs(), targets(), {0, 1});
    return {model, {rows, rows}, [](const auto& net, const Batch& batch) {
              return sequence(net(batch.inputs), batch.targets);
            }};
  }

  test::ScratchFolder folder_;

 private:
  test::Variables variables_;
  int folders_ = 0;
};

}  // namespace troupe::testing
