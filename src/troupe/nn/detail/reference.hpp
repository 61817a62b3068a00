#pragma once

// A model as its job began, beside the model that is trained: what DPO compares with.

#include <span>

#include "troupe/nn/module.hpp"

namespace troupe::detail {

/// What the names of the copies begin with.
constexpr std::string_view reference_name = "reference";

/// Gives each parameter that is trained a frozen copy. An adapter that begins at zero needs none. `frozen_later` has
/// patterns for what the job has yet to freeze.
void keep_reference(const nn::Module& model, std::span<const std::string> frozen_later);

/// Takes any such copies out again.
void drop_reference(const nn::Module& model);

/// While one lives, this thread sees parameters as they were at `keep_reference`.
class AsReference {
 public:
  AsReference();
  AsReference(const AsReference&) = delete;
  AsReference& operator=(const AsReference&) = delete;
  ~AsReference();

  static bool is_active();

 private:
  bool outer_;
};

}  // namespace troupe::detail
