#include "troupe/graph/detail/trace.hpp"

#include <utility>

namespace troupe::detail {
namespace {

thread_local Trace* active = nullptr;

}  // namespace

Trace::Trace() : outer_(std::exchange(active, this)) {}

Trace::~Trace() { active = outer_; }

Trace* Trace::current() { return active; }

}  // namespace troupe::detail
