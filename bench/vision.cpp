// Troupe's side of `./dev bench vision`: it plans one op as a step would, replays it, and prints the least seconds that
// took. The file has the inputs, and gets the result in their place.

#include "troupe/ops/vision.hpp"

#include <fmt/format.h>

#include <ctime>

#include "troupe/graph/detail/plan.hpp"
#include "troupe/store/safetensors.hpp"

namespace {

using namespace troupe;

Tensor result_of(std::string_view op, int size, const Tensor& x, const Tensor& other) {
  if (op == "rgb_to_gray") return rgb_to_gray(x);
  if (op == "gray_to_rgb") return gray_to_rgb(x);
  if (op == "rgb_to_hsv") return rgb_to_hsv(x);
  if (op == "hsv_to_rgb") return hsv_to_rgb(x);
  if (op == "filter2d") return filter2d(x, other);
  if (op == "box_blur") return box_blur(x, size);
  if (op == "gaussian_blur") return gaussian_blur(x, size, size / 5.0);
  if (op == "median_blur") return median_blur(x, size);
  if (op == "erode") return erode(x, StructuringElement::rectangle(size));
  if (op == "dilate") return dilate(x, StructuringElement::ellipse(size));
  if (op == "warp_affine") return warp_affine(x, other, {.interpolation = static_cast<Interpolation>(size - 1)});
  if (op == "connected_components") return connected_components(x, size).labels;
  if (op == "component_statistics") return component_statistics(connected_components(x).labels, size).areas;
  if (op == "nms") return nms(x, other, 0.5).indices;
  if (op == "gram_matrix") return gram_matrix(x);
  throw InputError(fmt::format("{} is not an op", op));
}

void measure(const char* op, int size, Device device, const char* file) {
  const NamedTensors inputs = safetensors::load(file);
  const Tensor result = result_of(op, size, Tensor(inputs.at("x"), device), Tensor(inputs.at("other"), device));
  const auto backend = detail::make_backend(device, {.threads = 1});
  const detail::Assignment assignment{detail::apply(detail::Placeholder(1, 0), {}, result.type(), device), result};
  detail::Plan plan(*backend, detail::optimize({&assignment, 1}));
  const std::array memory{backend->allocate(plan.arena_bytes()), backend->allocate(result.type().bytes())};
  const std::array<void*, 2> bindings{memory[0].get(), memory[1].get()};

  const auto now = [&] {
    backend->synchronize();
    timespec time{};
    clock_gettime(device == Device::cpu() ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
  };
  double least = HUGE_VAL;
  const double start = now();
  for (int turn = 0; turn < 3 || now() < start + 0.03; ++turn) {
    const double before = now();
    plan.replay(bindings, plan.whole());
    least = std::min(least, now() - before);
  }
  HostTensor values(result.type());
  backend->download(values.bytes(), bindings[1]);
  safetensors::save({{"y", values}}, file);
  fmt::print("{}\n", least);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw InputError("usage: vision_bench OP SIZE DEVICE FILE");
  measure(argv[1], std::stoi(argv[2]), Device::parse(argv[3]), argv[4]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
