#pragma once

// Recurrent layers with PyTorch's parameter names, gate orders and first values. They are unrolled, so a plan grows
// with the length of the sequence.

#include "troupe/nn/module.hpp"

namespace troupe::nn {

struct RecurrentOptions {
  std::int64_t layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Whether sequences are [batch, steps, width], not [steps, batch, width].
  double dropout = 0;        ///< Between layers.
  bool bidirectional = false;
};

struct RecurrentInputs {
  Tensor hidden;  ///< [layers * directions, batch, hidden]; zeros unless given.
  Tensor cell;    ///< Likewise, for an LSTM.

  /// If given, integer [batch]: the steps from there on are padding, which gives zeros and leaves the state alone, as
  /// in a packed sequence.
  Tensor lengths;
};

struct RecurrentResult {
  Tensor output;  ///< Of the last layer at each step, directions * hidden wide.
  Tensor hidden;  ///< After the last step of each layer and direction.
  Tensor cell;
};

/// What `Lstm` and `Gru` share. Products are in the dtype of the input, and the state is carried in f32.
class Recurrent : public Module {
 public:
  RecurrentResult operator()(const Tensor& x, const RecurrentInputs& inputs = {}) const;

 protected:
  enum class Kind : std::uint8_t { lstm, gru };

  Recurrent(Kind kind, const Module& parent, const std::string& name, std::int64_t in, std::int64_t hidden,
            const RecurrentOptions& options);

 private:
  struct Weights {
    Parameter input, hidden, input_bias, hidden_bias;
  };

  /// One layer in one direction, over x[steps, batch, width].
  RecurrentResult sweep(const Weights& weights, bool backwards, const Tensor& x, const RecurrentInputs& start) const;

  Kind kind_;
  std::int64_t hidden_;
  RecurrentOptions options_;
  std::vector<Weights> weights_;  ///< Of each layer and direction.
};

struct Lstm : Recurrent {
  Lstm(const Module& parent, const std::string& name, std::int64_t in, std::int64_t hidden,
       const RecurrentOptions& options = {})
      : Recurrent(Kind::lstm, parent, name, in, hidden, options) {}
};

struct Gru : Recurrent {
  Gru(const Module& parent, const std::string& name, std::int64_t in, std::int64_t hidden,
      const RecurrentOptions& options = {})
      : Recurrent(Kind::gru, parent, name, in, hidden, options) {}
};

}  // namespace troupe::nn
