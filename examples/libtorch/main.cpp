// A LibTorch model with all of Troupe's commands. docs/libtorch.md says how to build it.
//
//   libtorch-example train examples/libtorch/job.toml --out runs/libtorch --workers 3

#include <troupe/data/idx.hpp>
#include <troupe/libtorch.hpp>

#include "net.hpp"

namespace libtorch = troupe::libtorch;

int main(int argc, char** argv) {
  return troupe::main(argc, argv, [](const troupe::Config& config) {
    const int side = config.get("model.side", 28);
    return libtorch::task([side] { return std::make_shared<Net>(side); }, troupe::data::idx(config.path("data.path")),
                          [](Net& net, const libtorch::Batch& batch) {
                            return libtorch::classification(net.forward(batch.inputs), batch.targets);
                          },
                          [](Net& net, double lr) { return torch::optim::AdamW(net.parameters(), lr); });
  });
}
