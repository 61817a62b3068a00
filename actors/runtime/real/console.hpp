#pragma once

#include <mutex>

#include "actors/runtime/environment.hpp"
#include "run/descriptor.hpp"

namespace troupe::actors {

/// Standard output, and standard error for warnings. A terminal in the foreground gets a live view; anything else gets
/// a plain line of progress now and then.
///
/// The terminal's modes are never changed, so no way of ending leaves it unusable. The cursor rests on an empty row
/// above the view, so what other processes print is not erased with it.
class StandardConsole final : public Console {
 public:
  StandardConsole();
  ~StandardConsole() override;

  void say(std::string_view line) override;
  void warn(std::string_view line) override;
  void progress(std::string_view line) override;
  std::optional<Screen> screen() override;
  void show(std::string_view view) override;

 private:
  void print(int descriptor, std::string_view text);
  void erase_view();
  void send();

  std::mutex mutex_;
  Descriptor terminal_;   ///< Standard output opened anew, so that only our writes do not block.
  bool shares_terminal_;  ///< Whether standard error goes there too.
  std::string unsent_;    ///< What a slow terminal has not taken yet.
  bool showing_ = false;
  Time next_plain_line_;
};

}  // namespace troupe::actors
