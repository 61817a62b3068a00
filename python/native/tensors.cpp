#include "python/native/tensors.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "troupe/core/error.hpp"

namespace troupe::python {

namespace nb = nanobind;

namespace {

constexpr std::array<std::string_view, 5> dtype_names{"BOOL", "U8", "I32", "BF16", "F32"};  // In DType's order.

}  // namespace

std::span<const std::byte> bytes_in(nb::handle array) {
  const auto bytes = nb::cast<nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>>(array, /*convert=*/false);
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}

NamedTensors from_python(nb::handle tensors) {
  NamedTensors copies;
  for (const nb::handle named : tensors) {
    const nb::object triple = named[1];
    const auto* const dtype = std::ranges::find(dtype_names, nb::cast<std::string>(triple[0]));
    detail::ensure(dtype != dtype_names.end(), "a saved tensor has one of our dtypes");
    const TensorType type{static_cast<DType>(dtype - dtype_names.begin()), nb::cast<Shape>(triple[1])};
    copies.try_emplace(nb::cast<std::string>(named[0]), type, bytes_in(nb::object(triple[2])));
  }
  return copies;
}

nb::dict lend_to_python(const NamedTensors& tensors) {
  nb::dict lent;
  for (const auto& [name, tensor] : tensors) {
    // PyTorch warns of memory that it may not write, though it only reads this.
    auto* const memory = const_cast<char*>(reinterpret_cast<const char*>(tensor.bytes().data()));
    static char nothing = 0;
    lent[nb::str(name.c_str())] =
        nb::make_tuple(std::string(dtype_names.at(static_cast<std::size_t>(tensor.type().dtype))), tensor.type().shape,
                       nb::steal(PyMemoryView_FromMemory(memory != nullptr ? memory : &nothing,
                                                         std::ssize(tensor.bytes()), PyBUF_WRITE)));
  }
  return lent;
}

}  // namespace troupe::python
