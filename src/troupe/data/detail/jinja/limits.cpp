#include "troupe/data/detail/jinja/limits.hpp"

namespace troupe::detail::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget() { current_budget = this; }
Budget::~Budget() { current_budget = nullptr; }

void spend(std::size_t steps) {
  Budget* const budget = current_budget;
  if (budget == nullptr) return;
  if (steps > budget->left_) throw Fault("the template takes more steps than the limit of {}", most_steps);
  budget->left_ -= steps;
}

}  // namespace troupe::detail::jinja
