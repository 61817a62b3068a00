#include "troupe/jobs/detail/gguf/gguf.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/gguf/tensors.hpp"
#include "troupe/jobs/detail/gguf/vocabulary.hpp"

namespace troupe::detail {
namespace {

struct GgufDtype {
  std::string_view name;
  gguf::Type type;
  std::uint32_t file_type;  ///< The format's number for a file whose matrices have this type.
};

constexpr GgufDtype gguf_dtypes[] = {{"f16", gguf::Type::f16, 1},
                                     {"q8_0", gguf::Type::q8_0, 7},
                                     {"bf16", gguf::Type::bf16, 32},
                                     {"f32", gguf::Type::f32, 0}};

}  // namespace

void write_gguf(const std::filesystem::path& file, const PublishedFiles& files, const SavedTensors& tensors,
                std::string_view dtype) {
  const auto* const chosen = std::ranges::find(gguf_dtypes, dtype, &GgufDtype::name);
  if (chosen == std::end(gguf_dtypes)) {
    throw InputError(fmt::format("GGUF has no dtype {:?}; expected f16, q8_0, bf16 or f32", dtype));
  }
  const gguf::Architecture architecture = gguf::architecture_of(json_among(files, "config.json"));
  const std::vector<gguf::TensorSource> sources = gguf::converted_tensors(architecture, tensors, chosen->type);
  gguf::Metadata keys = gguf::tokenizer_keys(files, sources.front().shape.front());
  keys.insert(architecture.keys.begin(), architecture.keys.end());
  keys["general.file_type"] = chosen->file_type;
  keys["general.quantization_version"] = std::uint32_t{2};
  gguf::write_file(file, keys, sources);
}

}  // namespace troupe::detail
