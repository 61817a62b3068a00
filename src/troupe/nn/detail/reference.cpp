#include "troupe/nn/detail/reference.hpp"

#include <set>
#include <utility>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/nn/detail/variable.hpp"

namespace troupe::detail {
namespace {

thread_local bool sees_reference = false;

}  // namespace

void keep_reference(const nn::Module& model, std::span<const std::string> frozen_later) {
  const auto variables = ModuleAccess::variables(model);
  std::set<const Variable*> idle;
  for (const auto& [name, variable] : variables) {
    const auto& adapter = variable->adapter;
    if (adapter && !adapter->is_loaded) idle.insert({adapter->a.get(), adapter->b.get()});
  }
  const nn::Module copies(model, std::string(reference_name));
  for (const auto& [name, variable] : variables) {
    if (variable->frozen || variable->momentum || idle.contains(variable.get()) || matches(frozen_later, name))
      continue;
    const auto copy = ModuleAccess::add_variable(copies, name, variable->shape, variable->init);
    const std::string path = copy->path;
    *copy = *variable;
    copy->path = path;
    copy->copy_of = variable->path;
    copy->frozen = true;
    copy->adapter.reset();
    variable->reference = copy;
  }
}

void drop_reference(const nn::Module& model) {
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    if (variable->reference) ModuleAccess::remove(model, std::exchange(variable->reference, nullptr));
  }
}

AsReference::AsReference() : outer_(std::exchange(sees_reference, true)) {}

AsReference::~AsReference() { sees_reference = outer_; }

bool AsReference::is_active() { return sees_reference; }

}  // namespace troupe::detail
