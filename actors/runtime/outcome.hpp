#pragma once

#include <cstdint>
#include <exception>
#include <string>

namespace troupe::actors {

/// How an actor, a process or a job ended.
struct Outcome {
  enum class Code : std::uint8_t { finished, failed, bad_input, stopped, outdated };

  Code code = Code::finished;
  std::string message;

  /// `bad_input` for an InputError, else `failed`.
  static Outcome of(const std::exception& error);

  /// The code of a process that exited with this status; `failed` for one that `exit_status` never gives.
  static Code code_of(int exit_status);

  bool is_error() const { return code == Code::failed || code == Code::bad_input; }
  int exit_status() const;
};

}  // namespace troupe::actors
