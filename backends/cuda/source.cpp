#include "backends/cuda/source.hpp"

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

#include "troupe/core/error.hpp"

namespace troupe::cuda {
namespace {

constexpr std::pair<const char*, const char*> headers[] = {
#include "backends/cuda/headers.inc"
};

std::vector<std::string> options_for(const Source& source, int architecture) {
  std::vector<std::string> options{fmt::format("-arch=sm_{}{}", architecture, source.only_hopper ? "a" : ""),
                                   "-std=c++17", "-minimal"};
  if (source.approximate) options.emplace_back("-use_fast_math");
  if (!source.contract) options.emplace_back("-fmad=false");
  return options;
}

std::string result_of(nvrtcProgram program, auto get_size, auto get) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string result(size, '\0');
  get(program, result.data());
  return result;
}

}  // namespace

std::string Source::describe(int architecture) const {
  return fmt::format("{} {}\n{}", options_for(*this, architecture), headers, text);
}

std::string Source::compile(int architecture) const {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const auto& [name, content] : headers) {
    names.push_back(name);
    contents.push_back(content);
  }
  const std::vector<std::string> options = options_for(*this, architecture);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  nvrtcResult status = nvrtcCreateProgram(&program, text.c_str(), "generated.cu", static_cast<int>(names.size()),
                                          contents.data(), names.data());
  if (status == NVRTC_SUCCESS) status = nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  if (status != NVRTC_SUCCESS) {
    throw Error(fmt::format("NVRTC cannot compile a generated kernel: {}: {}", nvrtcGetErrorString(status),
                            result_of(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str()));
  }
  return result_of(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace troupe::cuda
