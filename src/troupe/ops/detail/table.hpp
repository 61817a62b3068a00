#pragma once

#include "troupe/graph/detail/trace.hpp"

namespace troupe::detail {

/// An f32 matrix of `value(row, column)`. All ops of a trace that ask for this name and shape share one.
template <class Value>
Tensor shared_table(const std::string& name, const Shape& shape, Device device, const Value& value) {
  Trace* const trace = Trace::current();
  Tensor local;
  Tensor& table = trace == nullptr ? local : trace->constants[name + to_string(shape)];
  if (!table.defined()) {
    std::vector<float> values(element_count(shape));
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(value(i / shape[1], i % shape[1]));
    table = Tensor(values, shape, device);
  }
  return table;
}

}  // namespace troupe::detail
