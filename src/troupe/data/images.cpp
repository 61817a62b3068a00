#include "troupe/data/images.hpp"

#include <fmt/format.h>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/image_preparation.hpp"
#include "troupe/data/hold_out.hpp"

namespace troupe::data {

Splits images(const ImageOptions& options) {
  const auto transform = detail::ImageTransform::of(options);
  if (const auto fault = transform.fault()) {
    throw InputError(fmt::format("images: for {}, expected {}", fault->option, fault->expected));
  }
  const auto preparation =
      std::make_shared<detail::ImagePreparation>("images", transform, detail::list_classes(options.path));
  Splits splits{.train = preparation->read(options.path, {.every_class = true, .verify = options.verify}),
                .classes = std::ssize(preparation->signature().classes),
                .preparation = preparation};
  if (const auto* const fraction = std::get_if<double>(&options.valid)) return hold_out(splits, *fraction);
  if (const auto* const folder = std::get_if<std::filesystem::path>(&options.valid)) {
    splits.valid = preparation->read(*folder, {.verify = options.verify});
  }
  return splits;
}

}  // namespace troupe::data
