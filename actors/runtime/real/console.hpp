#pragma once

#include <mutex>

#include "actors/runtime/environment.hpp"

namespace troupe::actors {

/// Standard output, and standard error for warnings. A terminal shows progress in one line that is overwritten;
/// anything else gets a plain line now and then.
class StandardConsole final : public Console {
 public:
  StandardConsole();
  ~StandardConsole() override;

  void say(std::string_view line) override;
  void warn(std::string_view line) override;
  void progress(std::string_view line) override;

 private:
  void erase_progress();

  std::mutex mutex_;
  bool terminal_;
  bool showing_progress_ = false;
  Time next_plain_line_;
};

}  // namespace troupe::actors
