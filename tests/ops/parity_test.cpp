// Each op against PyTorch. The scripts in tests/reference have a case of each name in cases.cpp.

#include <cmath>

#include "tests/library/fixtures.hpp"
#include "tests/ops/cases.hpp"

namespace troupe::testing {
namespace {

const std::map<std::string, Cases (*)()> scripts{
    {"ops", ops_cases}, {"functions", functions_cases}, {"layers", layers_cases}};

HostTensor widened(const Tensor& x) { return cast(x, is_floating(x.dtype()) ? DType::f32 : DType::i32).read(); }

/// The same values, as a view of memory that holds them in column-major order with garbage between them.
Tensor scattered(const Tensor& x) {
  std::vector<int> reversed(x.rank());
  for (int d = 0; d < x.rank(); ++d) reversed[d] = x.rank() - 1 - d;
  const Tensor turned = permute(x, reversed);
  const Tensor memory = detach(stack({fill(turned, is_floating(x.dtype()) ? NAN : 77), turned}, -1));
  return permute(unbind(memory, -1)[1], reversed);
}

struct Setting {
  DType precision = DType::f32;
  bool contiguous = true;
};

class Parity : public OnDevice {
 protected:
  static void check_all(const Setting& setting) {
    for (const auto& [script, list] : scripts) {
      for (const auto& [name, one] : list()) {
        SCOPED_TRACE(name);
        EXPECT_NO_THROW(check(with_prefix(reference(script.c_str()), name + "."), one, setting));
      }
    }
  }

  static void check(const NamedTensors& expected, const Case& one, const Setting& setting) {
    // bf16 rounds by up to 2^-8, and a gradient passes through a few such roundings.
    const double tolerance = setting.precision == DType::f32 ? 1e-5 : one.bf16_tolerance.value_or(0x1p-6);
    const auto upload = [&](const HostTensor& values) {
      const bool floating = is_floating(values.type().dtype);
      Device there = device();
      there.default_float = setting.precision;
      const Tensor x(floating ? cast(Tensor(values), setting.precision).read() : values, there);
      return setting.contiguous ? x : scattered(x);
    };
    Inputs inputs;
    for (const auto& [index, values] : with_prefix(expected, "x")) inputs.push_back(upload(values));
    one.model.to(device());
    one.model.load_state(with_prefix(expected, "w."));
    const Tensor y = one.formula(inputs);

    if (expected.contains("g")) {
      std::vector<std::string> names;
      names.reserve(names.size() + inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) names.push_back("d" + std::to_string(i));
      for (const auto& [path, parameter] : one.model.parameters()) {
        names.push_back("e." + path);
        inputs.push_back(parameter);
      }
      // Before y is read, so that the forward and the backward pass are planned together, as in a training step.
      const std::vector<Tensor> found = gradients(sum(y * upload(expected.at("g"))), inputs);
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (!expected.contains(names[i])) continue;
        const Tensor gradient = found[i].defined() ? found[i] : fill(inputs[i], 0);
        EXPECT_TRUE(close_to(widened(gradient), expected.at(names[i]), tolerance)) << "in " << names[i];
      }
    }
    EXPECT_TRUE(close_to(widened(y), expected.at("y"), tolerance));
  }
};

TEST_P(Parity, OpsMatchPyTorchInF32) {
  const PlannedWith options({.poison = true});
  check_all({});
}

TEST_P(Parity, OpsMatchPyTorchOnTensorsThatAreNotContiguous) {
  const PlannedWith options({.poison = true});
  check_all({.contiguous = false});
}

TEST_P(Parity, OpsMatchPyTorchWithoutPassesOrReuseOfMemory) {
  const PlannedWith options({.passes = false, .reuse_memory = false, .poison = true});
  check_all({});
}

TEST_P(Parity, OpsMatchPyTorchInBf16) {
  const PlannedWith options({.poison = true});
  check_all({.precision = DType::bf16});
}

TROUPE_ON_EVERY_DEVICE(Parity);

TEST(ParityCases, CoverEveryReference) {
  for (const auto& [script, list] : scripts) {
    const Cases cases = list();
    for (const auto& [name, tensor] : reference(script.c_str())) {
      EXPECT_TRUE(cases.contains(name.substr(0, name.find('.')))) << name;
    }
  }
}

}  // namespace
}  // namespace troupe::testing
