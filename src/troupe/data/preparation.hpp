#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::data {

class Tokenizer;

/// Samples whose targets are not known.
struct Questions {
  std::shared_ptr<const Dataset> samples;  ///< Their targets are zeros.
  std::string heading;                     ///< What the names are, such as "line" or "file".
  std::vector<std::string> names;          ///< One for each sample, by which a person finds it in the input.

  std::vector<std::vector<std::string>> kept;  ///< For each column that was asked for, the cell of each sample.
  std::optional<double> progress = 1;          ///< The share of the input that ends with these, if it is known.
};

/// What a model is given, and what it answers.
struct Signature {
  TensorType input;                  ///< Of one sample.
  std::int64_t vocabulary = 0;       ///< If the input is tokens: how many there are.
  std::vector<std::string> classes;  ///< By number; empty if a target is not a class.
  double target_mean = 0;            ///< This and the deviation are those of the training targets, if they are numbers.
  double target_deviation = 1;

  /// For each column of categories that is to be embedded, how many numbers it has. These columns end the input. Each
  /// is a number's digits in base 256, the lowest first, since bf16 holds no larger whole numbers exactly.
  std::vector<std::int64_t> embedded;
  static constexpr std::int64_t embedded_digits = 3;

  /// If the targets are tokens of which some are not trained: the most trained ones in a sample of the
  /// training or validation data. 0 if it is unknown.
  std::int64_t most_targets = 0;

  /// Whether a sample may have any number of the classes. A target is then f32[classes] of zeros and ones.
  bool multi_label = false;

  /// Whether each sample has a weight. A target is then an f32 vector: the class, number or labels, and last the
  /// weight.
  bool weighted = false;

  std::vector<std::int64_t> class_counts;  ///< The training samples of each class; empty if they are unknown.

  std::string label_separator = "|";  ///< What stands between a sample's several labels when they are written out.
  std::vector<std::int64_t> numbers;  ///< The places in the input of the columns of numbers and dates.
};

/// The rows of an input i32[2, context] that a published model's tokenizer has made of a text or a pair of texts.
struct EncodedText {
  enum : std::uint8_t { tokens, types, rows };
  static constexpr std::int32_t padding = -1;  ///< The token behind the text's last.
};

/// How files become samples: all that a reader has learnt from the training data, such as the statistics of columns and
/// the names of classes. It is saved with the model, so that new data is treated alike.
class Preparation {
 public:
  virtual ~Preparation() = default;

  virtual const Signature& signature() const = 0;

  /// More data like the training data, to evaluate on.
  virtual std::shared_ptr<const Dataset> labelled(const std::filesystem::path& path) const = 0;

  /// Data to predict for. It need not have targets.
  virtual Questions unlabelled(const std::filesystem::path& path) const = 0;

  /// The same in parts, so that a file of any size takes little memory, and with the cells of a table's columns `keep`.
  /// A fault may be thrown after some parts. By default there is one part, and a column is an InputError.
  virtual void stream_unlabelled(const std::filesystem::path& path, std::span<const std::string> keep,
                                 const std::function<void(const Questions&)>& take) const;

  /// Null unless the targets are tokens of text, or the input is an `EncodedText`.
  virtual const Tokenizer* tokenizer() const { return nullptr; }

  /// What a person should know of how the data was read, in a line; perhaps nothing.
  virtual std::string summary() const { return {}; }

  /// What the model gets from a sample's input, in a line for a person; perhaps nothing.
  virtual std::string describe(const HostTensor& /*input*/) const { return {}; }

  /// One JSON object with a "kind" and a "format" number. It holds no path, and is the same for the same data.
  virtual std::string to_json() const = 0;
};

}  // namespace troupe::data
