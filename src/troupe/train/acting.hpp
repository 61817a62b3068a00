#pragma once

#include <cstddef>
#include <span>

#include "troupe/core/error.hpp"
#include "troupe/core/range.hpp"
#include "troupe/core/step.hpp"

namespace troupe {

/// An environment or a reward function has failed. Every worker would meet the same fault, and the replica's state is
/// intact, so the job saves and ends.
class ExperienceError : public Error {
 public:
  using Error::Error;
};

/// A replica that collects its own experience, in a phase at the start of some steps.
///
/// The phase is cut into groups. A group's experience is a pure function of the state and the step, so any worker can
/// make it. All workers gather all of it, and the step may then train on it. But only `commit` makes it part of the
/// state, so a phase that is broken off leaves nothing behind.
class Acting {
 public:
  virtual ~Acting() = default;

  /// 0 for a step that begins without acting.
  virtual std::int64_t groups(Step step) const = 0;

  /// Begins the phase of the step after the last committed one, in which this replica acts for these groups.
  virtual void begin(Step step, Range groups) = 0;

  /// Does a short piece of that, and says whether all is done.
  virtual bool advance() = 0;

  /// Where the experience of some groups lies, in the host's memory. It is valid until the next `begin` or `commit`.
  virtual std::span<std::byte> experience(Range groups) = 0;

  /// To be called once the experience of all groups is in place.
  virtual void end() = 0;

  /// To be called for every step after its update, also if that was skipped.
  virtual void commit(Step step) = 0;
};

}  // namespace troupe
