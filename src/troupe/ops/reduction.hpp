#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The sum of all elements. Floats are added in f32; integers and bools give i32.
Tensor sum(const Tensor& x);

/// The sum along some dimensions, which are dropped, or kept with size 1. An empty list reduces none.
Tensor sum(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// The product. Integers and bools give i32.
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// The variance and its root: the squared distances from the mean, divided by their count less `correction`.
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const std::vector<int>& dims, bool keep_dims = false, double correction = 1);
Tensor stddev(const Tensor& x);
Tensor stddev(const Tensor& x, const std::vector<int>& dims, bool keep_dims = false, double correction = 1);

/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// The largest or smallest element, or NaN if there is one. Equal ones share the gradient.
Tensor amax(const Tensor& x);
Tensor amax(const Tensor& x, std::vector<int> dims, bool keep_dims = false);
Tensor amin(const Tensor& x);
Tensor amin(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// Whether any, or every, element is other than zero.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, std::vector<int> dims, bool keep_dims = false);
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// The i32 index of the first largest, or smallest, element along a dimension. A NaN beats all others.
Tensor argmax(const Tensor& x, int dim);
Tensor argmin(const Tensor& x, int dim);

/// The running sums along a dimension. Integers and bools give i32.
Tensor cumsum(const Tensor& x, int dim);

}  // namespace troupe
