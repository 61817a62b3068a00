#include "troupe/nn/recurrent.hpp"

#include <cmath>

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::nn {
namespace {

using detail::expect;

struct State {
  Tensor hidden;
  Tensor cell;
};

std::vector<Tensor> gates(const Tensor& all, std::int64_t count) {
  return split(cast(all, DType::f32), Shape(count, all.size(1) / count), 1);
}

/// Each takes the projections of the input and of the hidden state.
State lstm_step(const Tensor& of_input, const Tensor& of_hidden, const State& state) {
  const auto gate = gates(of_input + of_hidden, 4);
  const Tensor cell = (sigmoid(gate[1]) * state.cell) + (sigmoid(gate[0]) * tanh(gate[2]));
  return {sigmoid(gate[3]) * tanh(cell), cell};
}

State gru_step(const Tensor& of_input, const Tensor& of_hidden, const State& state) {
  const auto x = gates(of_input, 3);
  const auto h = gates(of_hidden, 3);
  const Tensor fresh = tanh(x[2] + (sigmoid(x[0] + h[0]) * h[2]));
  return {fresh + (sigmoid(x[1] + h[1]) * (state.hidden - fresh))};
}

}  // namespace

Recurrent::Recurrent(Kind kind, const Module& parent, const std::string& name, std::int64_t in, std::int64_t hidden,
                     const RecurrentOptions& options)
    : Module(parent, name), kind_(kind), hidden_(hidden), options_(options) {
  expect(hidden >= 1 && options.layers >= 1, name, "at least one layer and one hidden unit");
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  const std::int64_t rows = (kind == Kind::lstm ? 4 : 3) * hidden;
  const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(hidden)));
  for (std::int64_t i = 0; i < options.layers * directions; ++i) {
    const std::string suffix = "_l" + std::to_string(i / directions) + (i % directions == 1 ? "_reverse" : "");
    const auto make = [&](const char* stem, const Shape& shape) {
      return Parameter(*this, stem + suffix, shape, init);
    };
    weights_.push_back({make("weight_ih", {rows, i < directions ? in : directions * hidden}),
                        make("weight_hh", {rows, hidden}), options.bias ? make("bias_ih", {rows}) : Parameter(),
                        options.bias ? make("bias_hh", {rows}) : Parameter()});
  }
}

RecurrentResult Recurrent::sweep(const Weights& weights, bool backwards, const Tensor& x,
                                 const RecurrentInputs& start) const {
  // An LSTM adds its two biases anyway, and here their gradient is one sum, not one for each step.
  const bool lstm = kind_ == Kind::lstm;
  const Tensor input_bias =
      lstm && options_.bias ? weights.input_bias + weights.hidden_bias : weights.input_bias.value();
  const Tensor hidden_bias = lstm ? Tensor() : weights.hidden_bias.value();

  std::vector<Tensor> steps = unbind(linear(x, weights.input, input_bias));
  State state{start.hidden, start.cell};
  for (std::int64_t i = 0; i < x.size(0); ++i) {
    const std::int64_t t = backwards ? x.size(0) - 1 - i : i;
    const Tensor of_hidden = linear(cast(state.hidden, x.dtype()), weights.hidden, hidden_bias);
    const State next = (lstm ? lstm_step : gru_step)(steps[t], of_hidden, state);
    const auto unless_padding = [&](const Tensor& fresh, const TensorOrNumber& otherwise) {
      return start.lengths.defined() ? where(start.lengths > t, fresh, otherwise) : fresh;
    };
    steps[t] = cast(unless_padding(next.hidden, 0), x.dtype());
    state = {unless_padding(next.hidden, state.hidden), lstm ? unless_padding(next.cell, state.cell) : Tensor()};
  }
  return {stack(steps), state.hidden, state.cell};
}

RecurrentResult Recurrent::operator()(const Tensor& x, const RecurrentInputs& inputs) const {
  const std::string_view op = kind_ == Kind::lstm ? "Lstm" : "Gru";
  const int time = options_.batch_first ? 1 : 0;
  expect(is_floating(x.dtype()) && x.rank() == 3 && x.size(time) > 0 && x.size(2) == weights_[0].input.shape()[1], op,
         std::string("floating-point x") + (time == 1 ? "[batch, steps, " : "[steps, batch, ") +
             std::to_string(weights_[0].input.shape()[1]) + "] with at least one step",
         {x});
  const Shape states{std::ssize(weights_), x.size(1 - time), hidden_};
  const auto first = [&](const Tensor& given) {
    expect(!given.defined() || given.shape() == states, op, "a state of the shape " + to_string(states), {given});
    return unbind(given.defined() ? cast(given, DType::f32) : zeros(states, {x.device(), DType::f32}));
  };
  std::vector<Tensor> hidden = first(inputs.hidden);
  std::vector<Tensor> cell = first(inputs.cell);
  Tensor lengths = inputs.lengths;
  Tensor y = transpose(x, 0, time);
  if (lengths.defined()) {
    expect(!is_floating(lengths.dtype()) && lengths.shape() == Shape{states[1]}, op, "integer lengths[batch]",
           {x, lengths});
    lengths = unsqueeze(lengths, 1);
    // Padding may hold anything, and a NaN there would reach the weights' gradients.
    y = where(reshape(arange(y.size(0), {x.device(), DType::i32}), {y.size(0), 1, 1}) < lengths, y, 0);
  }

  for (std::size_t i = 0; i < weights_.size();) {
    // With the samples first, which is how their random numbers are told apart.
    if (i > 0 && training()) y = transpose(dropout(transpose(y, 0, 1), options_.dropout), 0, 1);
    std::vector<Tensor> outputs;
    for (int direction = 0; direction < (options_.bidirectional ? 2 : 1); ++direction, ++i) {
      const RecurrentResult result = sweep(weights_[i], direction == 1, y, {hidden[i], cell[i], lengths});
      outputs.push_back(result.output);
      hidden[i] = result.hidden;
      cell[i] = result.cell;
    }
    y = concat(outputs, 2);
  }
  return {transpose(y, 0, time), cast(stack(hidden), x.dtype()),
          kind_ == Kind::lstm ? cast(stack(cell), x.dtype()) : Tensor()};
}

}  // namespace troupe::nn
