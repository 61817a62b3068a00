#pragma once

#include <source_location>
#include <stdexcept>
#include <string_view>

namespace troupe {

/// Anything that Troupe throws. The message says what happened, where, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in the arguments, the job or the data: trying again cannot help, and a command exits with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

namespace detail {

[[noreturn]] void broken_invariant(std::string_view claim, std::source_location where);

/// Checks one of our own invariants, in release builds too.
inline void ensure(bool holds, std::string_view claim, std::source_location where = std::source_location::current()) {
  if (!holds) broken_invariant(claim, where);
}

}  // namespace detail
}  // namespace troupe
