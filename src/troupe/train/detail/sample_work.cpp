#include "troupe/train/detail/sample_work.hpp"

#include <unordered_set>

#include "troupe/data/preparation.hpp"
#include "troupe/graph/detail/program.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {
namespace {

/// Data of a program's own may have no signature. Then integers with a target for each are taken for tokens.
std::int64_t tokens_in_sample(const Recipe& recipe) {
  const Shape& input = recipe.input.shape;
  if (recipe.input.dtype != DType::i32 || input.empty()) return 0;
  const bool has_vocabulary = recipe.data.preparation && recipe.data.preparation->signature().vocabulary > 0;
  return has_vocabulary || recipe.target == TensorType{DType::i32, {input.back()}} ? input.back() : 0;
}

/// The loss and its gradients, before any pass has rewritten them.
Program plain_step(const Recipe& recipe, std::int64_t samples) {
  const Device device = Device::cpu();
  const Layout layout = discover_layout(recipe, samples, device, false);
  const ForwardPass pass(recipe, layout, {device, samples});
  std::vector<Tensor> results = pass.gradients_of(layout.trained);
  results.push_back(pass.output().loss);
  std::vector<Assignment> assignments;
  for (std::int64_t offset = 0; const Tensor& result : results) {
    if (!result.defined()) continue;
    assignments.push_back({placeholder(slot::results, offset, result.type(), device), result});
    offset += result.size();
  }
  Program program = lower(assignments);
  program.sweep();
  return program;
}

}  // namespace

SampleWork sample_work(const Recipe& recipe, std::int64_t samples) {
  if (recipe.packing) return {};  // It differs from sample to sample.
  const Program program = plain_step(recipe, samples);
  std::unordered_set<const Op*> counted;  // What a `checkpoint` computes again shares its op with the original.
  double total = 0;
  for (const Instruction& instruction : program.instructions) {
    if (counted.insert(instruction.op.get()).second) total += flops(instruction);
  }
  return {.tokens = tokens_in_sample(recipe), .flops = total / static_cast<double>(samples)};
}

}  // namespace troupe::detail
