#include <fmt/format.h>

#include "cli/trained_run.hpp"
#include "troupe/core/error.hpp"
#include "troupe/nn/quantization.hpp"

namespace troupe::cli {

void quantize_model(const QuantizeOptions& options, const TaskFactory& make_task) {
  const CodeType type = parse_code_type(options.scheme);
  const TrainedRun run(options.run, make_task);
  if (run.is_quantized()) {
    throw InputError(fmt::format("{} is quantized already; start from its run folder", options.run.folder.string()));
  }
  const nn::Module model = run.parts().model;
  run.load_into(model);
  nn::quantize(model, {type, options.block, options.keep});
  const QuantizedState state = nn::quantized_state(model);

  make_empty_folder(options.to);
  run.write_quantized(state, options.to);

  std::size_t before = 0;
  for (const auto& [name, tensor] : state.plain) before += tensor.bytes().size();
  std::size_t after = before;
  for (const auto& [name, tensor] : state.quantized) {
    before += TensorType{DType::f32, tensor.shape}.bytes();
    after += tensor.codes.bytes().size() + tensor.scales.bytes().size();
  }
  fmt::println(
      stderr, "wrote the model of step {} to {}, with {} of {} tensors quantized, at {:.1f}% of its size in f32",
      run.step().number, options.to.string(), state.quantized.size(), state.quantized.size() + state.plain.size(),
      100 * static_cast<double>(after) / static_cast<double>(before));
}

}  // namespace troupe::cli
