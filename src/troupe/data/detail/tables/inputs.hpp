#pragma once

// What a model is given of each row of a table.

#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {

/// What the inputs do not tell of some rows.
struct Omissions {
  std::size_t rows = 0;
  std::size_t cut_texts = 0;
  std::vector<std::size_t> lacking;  ///< For each of a schema's inputs, the values that are missing or unknown.

  Omissions& operator+=(const Omissions& other);
  std::vector<std::string> notes(const Schema& schema) const;
};

/// A row takes memory for its cells or tokens, however many categories or however long a context there is.
class Inputs {
 public:
  virtual ~Inputs() = default;

  virtual void write(std::size_t row, std::span<std::byte> input) const = 0;
  virtual std::uint64_t fingerprint(std::uint64_t seed) const = 0;

  /// The most tokens in a row, if a published tokenizer has made them.
  virtual std::int64_t longest() const { return 0; }

  /// A digest of a row that is the same in any context, if a published tokenizer has made it.
  virtual std::optional<std::uint64_t> content(std::size_t /*row*/) const { return {}; }

  Omissions omissions;
};

/// Faults are reported to the table.
std::unique_ptr<const Inputs> read_inputs(const Numbers& numbers, const Schema& schema);

/// For a column that has a tokenizer. Each is a `data::EncodedText`.
std::unique_ptr<Inputs> encode_texts(const Table& table, const TextColumn& text);

}  // namespace troupe::detail::csv
