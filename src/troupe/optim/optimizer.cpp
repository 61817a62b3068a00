#include "troupe/core/detail/keys.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe::detail {

std::unique_ptr<optim::Optimizer> read_optimizer(const Config& config) {
  struct Kind {
    std::string_view name;
    std::unique_ptr<optim::Optimizer> (*read)(const Config&);
  };
  static constexpr Kind kinds[] = {{"adamw", read_adamw}, {"sgd", read_sgd}};
  return read_row(config, "optimizer.kind", kinds, "adamw").read(config);
}

}  // namespace troupe::detail
