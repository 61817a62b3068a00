#include <cmath>
#include <numbers>

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

Kernel random(const Random& op, const Operands& operands, Context& context) {
  return {[op, &context, size = operands.outputs[0].size()](const Addresses& at) {
    const RandomWords words(*at.input<RandomCounters>(0), op.stream);
    const auto fill = [&]<class T>(T* to, const auto& from_word) {
      context.parallel(size, 8, [=](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) to[i] = from_word(words[i]);
      });
    };
    switch (op.kind) {
      case Random::Kind::uniform:
        return fill(at.output<float>(0), [](std::uint64_t word) { return unit_interval(word); });
      case Random::Kind::below:
        return fill(at.output<bool>(0),
                    [limit = op.probability](std::uint64_t word) { return unit_interval(word) < limit; });
      case Random::Kind::normal:  // Box and Muller's transform.
        return fill(at.output<float>(0), [](std::uint64_t word) {
          return std::sqrt(-2 * std::log(1 - unit_interval(word))) *
                 std::cos(2 * std::numbers::pi_v<float> * unit_interval(word >> 32));
        });
    }
  }};
}

}  // namespace troupe::cpu
