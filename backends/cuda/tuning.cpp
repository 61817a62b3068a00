#include "backends/cuda/tuning.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "backends/cuda/disk_cache.hpp"

namespace troupe::cuda {
namespace {

constexpr int most_timed = 8;

/// Stand-ins for the operands, on which kernels can be timed.
class Rehearsal {
 public:
  Rehearsal(const Operands& operands, const Context& context) : context_(context) {
    for (const View& view : operands.inputs) inputs_.push_back(stand_in(view));
    for (const View& view : operands.outputs) outputs_.push_back(stand_in(view));
  }

  /// No plan of memory counts the stand-ins, so they must never be why a job runs out.
  static bool fits(const Operands& operands) {
    std::size_t bytes = std::size_t{1} << 30;  // For scratch memory.
    for (const auto* views : {&operands.inputs, &operands.outputs}) {
      for (const View& view : *views) bytes += bytes_spanned(view);
    }
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return bytes <= free;
  }

  /// In a graph, as it will run, and often enough for the clock to tell.
  float milliseconds(const Kernel& kernel) const {
    const Memory scratch = context_.allocate(kernel.scratch);
    const auto once = [&] { kernel.run({inputs_, outputs_, scratch.get()}); };
    once();
    const int repeats = std::clamp(static_cast<int>(0.5F / time(once)), 2, 32);
    const auto repeated = context_.record([&] {
      for (int i = 0; i < repeats; ++i) once();
    });
    return std::min(time(repeated), time(repeated)) / static_cast<float>(repeats);
  }

 private:
  static std::size_t bytes_spanned(const View& view) {
    std::int64_t elements = 1;
    for (int d = 0; d < view.rank(); ++d) elements += (view.shape[d] - 1) * view.strides[d];
    return elements * size_of(view.dtype);
  }

  void* stand_in(const View& view) {
    const std::size_t bytes = bytes_spanned(view);
    std::byte* const block = memory_.emplace_back(context_.allocate(bytes)).get();
    check(cudaMemsetAsync(block, 0x3b, bytes, context_.stream()));  // Small and not zero, as f32 and as bf16.
    return block;
  }

  float time(const std::function<void()>& work) const {
    check(cudaEventRecord(start_.get(), context_.stream()));
    work();
    check(cudaEventRecord(stop_.get(), context_.stream()));
    check(cudaEventSynchronize(stop_.get()));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return std::max(milliseconds, 1e-3F);
  }

  const Context& context_;
  std::vector<Memory> memory_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  Owned<cudaEvent_t> start_ = own(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
  Owned<cudaEvent_t> stop_ = own(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDefault);
};

struct Choice {
  std::size_t index;
  Kernel kernel;
};

std::optional<Choice> first_that_applies(const Candidates& candidates) {
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (auto kernel = candidates[index]()) return Choice{index, std::move(*kernel)};
  }
  return std::nullopt;
}

std::optional<Choice> timed_choice(const std::string& problem, const Candidates& candidates, const Operands& operands,
                                   const Context& context) {
  const auto key =
      fmt::format("{}, of {}, on {}", problem, candidates.size(), describe_arithmetic(context.properties()));
  if (const auto known = recall(key); known && std::stoul(*known) < candidates.size()) {
    if (auto kernel = candidates[std::stoul(*known)]()) return Choice{std::stoul(*known), std::move(*kernel)};
  }
  if (!Rehearsal::fits(operands)) return first_that_applies(candidates);
  const Rehearsal rehearsal(operands, context);
  std::optional<Choice> best;
  float best_time = 0;
  for (std::size_t index = 0, timed = 0; index < candidates.size() && timed < most_timed; ++index) {
    auto kernel = candidates[index]();
    if (!kernel) continue;
    ++timed;
    // A later one has to win by more than the noise.
    if (const float time = rehearsal.milliseconds(*kernel); !best || time < 0.98F * best_time) {
      best = {index, std::move(*kernel)};
      best_time = time;
    }
  }
  if (best) memorize(key, std::to_string(best->index));
  return best;
}

}  // namespace

std::string describe_problem(const Op& op, const Operands& operands, std::string_view settings) {
  std::string text = fmt::format("{} {}", op.name(), settings);
  for (const auto* views : {&operands.inputs, &operands.outputs}) {
    for (const View& view : *views)
      text += fmt::format(" {}{}@{}", to_string(view.type()), view.strides, alignment_of(view));
  }
  return text;
}

Kernel fastest(const Op& op, const Operands& operands, std::string_view settings, Context& context,
               const std::function<Candidates()>& list_candidates) {
  const std::string problem = describe_problem(op, operands, settings);
  const bool untimed = context.deterministic() || operands.reproducible;
  return *context.remembered<Kernel>(untimed ? problem + ", untimed" : problem, [&] {
    const Candidates candidates = list_candidates();
    auto choice = untimed ? first_that_applies(candidates) : timed_choice(problem, candidates, operands, context);
    if (!choice) throw Error("NVIDIA's libraries have no kernel for " + problem);
    return std::make_shared<Kernel>(std::move(choice->kernel));
  });
}

std::size_t fastest_of(std::span<const Kernel> kernels, const Op& op, const Operands& operands, Context& context) {
  const std::string problem = describe_problem(op, operands, "");
  return *context.remembered<std::size_t>("choice for " + problem, [&] {
    Candidates candidates;
    for (const Kernel& kernel : kernels) candidates.emplace_back([&] { return kernel; });
    return std::make_shared<std::size_t>(timed_choice(problem, candidates, operands, context).value().index);
  });
}

std::uint32_t alignment_of(const View& view) { return std::gcd(view.offset * size_of(view.dtype), std::size_t{256}); }

}  // namespace troupe::cuda
