#pragma once

#include "troupe/train/main.hpp"

namespace troupe::python {

/// `troupe::main` with these words behind the program's name. Call it without the GIL.
inline int run_command(std::vector<std::string> words, const TaskFactory& make_task) {
  words.insert(words.begin(), "troupe");
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  const int code = troupe::main(static_cast<int>(argv.size()), argv.data(), make_task);
  std::fflush(nullptr);
  return code;
}

}  // namespace troupe::python
