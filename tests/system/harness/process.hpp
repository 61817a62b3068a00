#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Returns once the condition holds. Throws, naming `what`, after a time that no load on the machine explains.
void await(std::string_view what, const std::function<bool()>& condition);

/// Empty if there is no such file.
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The folder of this test program, where the build puts Troupe's too.
std::filesystem::path program_folder();

bool is_running(pid_t pid);

/// A running command, in a session of its own. Destroying it kills all that the command has started.
class Process {
 public:
  /// Its standard output and error both go to `output`.
  Process(const Words& command, std::filesystem::path output);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string output() const { return read_file(output_); }

  /// The other living processes of its session: those that it has started, also once they are orphans.
  std::vector<pid_t> offspring() const;

  void signal(int number) const;
  void signal_group(int number) const;

  /// Signals it and its offspring, as if to a whole machine.
  void signal_all(int number) const;

  bool has_ended();

  /// Its exit code, or 128 plus the signal that ended it.
  int wait();

  /// Like the free `await`, but throws at once if this process ends first.
  void await(std::string_view what, const std::function<bool()>& condition);
  void await_output(std::string_view text);

 private:
  std::filesystem::path output_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

}  // namespace troupe::test
