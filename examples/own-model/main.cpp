// A model of your own, with all of Troupe's commands:
//
//   own-model train examples/own-model/job.toml --out runs/own-model --workers 2

#include <troupe/troupe.hpp>

using namespace troupe;

struct Net : nn::Module {
  nn::Linear hidden{*this, "hidden", 784, 256};
  nn::Linear head{*this, "head", 256, 10};

  Tensor operator()(const Tensor& x) const { return head(relu(hidden(flatten(x, 1)))); }
};

int main(int argc, char** argv) {
  return troupe::main(argc, argv, [](const Config& config) {
    return Task{Net{}, data::idx(config.path("data.path")),
                [](const Net& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
  });
}
