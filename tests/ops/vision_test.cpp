// tests/reference/vision.py has the expected values, from OpenCV, SciPy and torchvision.

#include <numeric>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

using ImageOp = std::function<Tensor(const Tensor&)>;
using Element2d = StructuringElement;

Tensor uneven_kernel(Device device) {
  return Tensor(std::vector<float>{1, -2, 0, 3, 4, 1, -1, 0, 0, 2, 5, -3}, {3, 4}, device) / 8;
}

std::map<std::string, ImageOp> ops_on_planes(Device device) {
  using enum PadMode;
  const PadOptions ninety{.value = 90};
  const auto filter = [=](PadOptions border) {
    return [=](const Tensor& x) { return filter2d(x, uneven_kernel(device), border); };
  };
  const auto warp = [=](const WarpOptions& options, float nudge = 0) {
    const Tensor matrix(std::vector<float>{0.9, 0.35, -0.6F - (7 * nudge), -0.27, 1.1, 0.8F + (3 * nudge)}, {2, 3},
                        device);
    return [=](const Tensor& x) { return warp_affine(x, matrix, options); };
  };
  const Element2d own{{2, 3}, {1, 0, 0, 0, 0, 1}};
  return {
      {"filter_reflect", [=](const Tensor& x) { return filter2d(x, uneven_kernel(device)); }},
      {"filter_replicate", filter({replicate})},
      {"filter_symmetric", filter({symmetric})},
      {"filter_circular", filter({circular})},
      {"filter_constant", filter(ninety)},
      {"filter_large", [=](const Tensor& x) { return filter2d(x, repeat(uneven_kernel(device), {4, 3}) / 12); }},
      {"box_3", [](const Tensor& x) { return box_blur(x, 3); }},
      {"box_8_11", [](const Tensor& x) { return box_blur(x, {8, 11}); }},
      {"gaussian_5", [](const Tensor& x) { return gaussian_blur(x, 5, 1.2); }},
      {"gaussian_7_9", [=](const Tensor& x) { return gaussian_blur(x, {7, 9}, 2, ninety); }},
      {"median_3", [](const Tensor& x) { return median_blur(x, 3); }},
      {"median_5", [](const Tensor& x) { return median_blur(x, 5); }},
      {"median_9", [](const Tensor& x) { return median_blur(x, 9); }},
      {"median_3_5", [=](const Tensor& x) { return median_blur(x, {3, 5}, ninety); }},
      {"erode_rectangle", [](const Tensor& x) { return erode(x, Element2d::rectangle({2, 3})); }},
      {"erode_cross_twice", [](const Tensor& x) { return erode(x, Element2d::cross(3), {.iterations = 2}); }},
      {"erode_constant", [=](const Tensor& x) { return erode(x, Element2d::ellipse(4), {.border = ninety}); }},
      {"dilate_rectangle", [](const Tensor& x) { return dilate(x, Element2d::rectangle({5, 6})); }},
      {"dilate_ellipse", [](const Tensor& x) { return dilate(x, Element2d::ellipse({5, 7})); }},
      {"dilate_own_reflect", [=](const Tensor& x) { return dilate(x, own, {.border = PadOptions{reflect}}); }},
      {"warp_forwards", warp({.size = Sizes{4, 9}})},
      {"warp_constant", warp({.border = ninety, .inverse = true})},
      {"warp_reflect", warp({.border = {reflect}, .inverse = true})},
      {"warp_circular", warp({.border = {circular}, .inverse = true})},
      {"warp_nearest", warp({.interpolation = Interpolation::nearest, .border = {replicate}, .inverse = true}, 0.001)},
      {"turn", [](const Tensor& x) { return affine(x, {.scale = 1.2, .degrees = 25}); }},
  };
}

/// The largest difference between two tensors of one shape, on any devices.
float largest_gap(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return INFINITY;
  return amax(abs(cast(a, DType::f32).to({}) - cast(b, DType::f32).to({}))).item();
}

/// One winding line of pixels, which fills half of a square.
Tensor spiral_mask(int side, Device device) {
  std::vector<std::uint8_t> pixels(std::size_t{1} * side * side);
  int place = 0;
  pixels[0] = 1;
  for (int turn = 0, length = side - 1; length > 0; ++turn) {
    for (int i = 0; i < length; ++i) pixels[place += std::array{1, side, -1, -side}[turn % 4]] = 1;
    if (turn > 0 && turn % 2 == 0) length -= 2;
  }
  return {pixels, {side, side}, device};
}

class Vision : public OnDevice {
 protected:
  static Tensor given(const std::string& name) { return Tensor(reference("vision").at(name), device()); }

  /// Without the passes, a CPU runs the bodies that a GPU does.
  static void with_either_kernels(const std::function<void()>& check) {
    for (const bool passes : {true, false}) {
      SCOPED_TRACE(passes ? "with passes" : "without passes");
      const PlannedWith options({.passes = passes, .poison = true});
      check();
    }
  }
};

TEST_P(Vision, FiltersAndWarpsMatchOpenCvAndSciPy) {
  with_either_kernels([] {
    for (const auto& [size, planes] : with_prefix(reference("vision"), "planes.")) {
      const Tensor x(planes, device());
      for (const auto& [name, op] : ops_on_planes(device())) {
        SCOPED_TRACE(::testing::Message() << name << " of " << size);
        const Tensor expected = given(std::string(name).append(".").append(size));
        EXPECT_LT(largest_gap(op(x), expected), 1e-3);
        const Tensor levels = op(cast(x, DType::u8));
        EXPECT_EQ(levels.dtype(), DType::u8);
        EXPECT_LT(largest_gap(levels, clamp(expected, 0, 255)), 0.501);
      }
    }
  });
}

TEST_P(Vision, LargerImagesComeOutAsTheBodiesDefineThem) {
  manual_seed(1);
  const Tensor x = detach(floor(256 * rand({2, 2, 67, 301})));
  for (const DType dtype : {DType::f32, DType::u8}) {
    for (const auto& [name, op] : ops_on_planes(device())) {
      const Tensor found = detach(op(cast(x, dtype).to(device())));
      const PlannedWith options({.passes = false});
      const Tensor defined = ops_on_planes({}).at(name)(x);
      // A point near 300 is rounded by 2^-16, and neighbours differ by up to 255.
      EXPECT_LT(largest_gap(found, dtype == DType::u8 ? clamp(defined, 0, 255) : defined),
                dtype == DType::u8 ? 0.53 : 0.03)
          << name;
    }
  }
}

TEST_P(Vision, EmptyImagesGiveEmptyResultsAndBf16StaysBf16) {
  for (const auto& [name, op] : ops_on_planes(device())) {
    EXPECT_THAT(op(zeros({0, 1, 4, 9}, {device()})).to_vector(), ::testing::IsEmpty()) << name;
    if (name != "warp_forwards") {
      EXPECT_EQ(op(zeros({2, 1, 0, 3}, {device()})).read().type().shape, (Shape{2, 1, 0, 3})) << name;
    }
    const Tensor narrow = op(cast(given("planes.odd"), DType::bf16));
    EXPECT_EQ(narrow.dtype(), DType::bf16);
    EXPECT_TRUE(close_to(cast(narrow, DType::f32).read(), given(name + ".odd").read(), 0x1p-8)) << name;
  }
  EXPECT_EQ(rgb_to_gray(zeros({2, 3, 0, 5}, {device()})).read().type().shape, (Shape{2, 1, 0, 5}));
  const Components none = connected_components(zeros({2, 0, 5}, {device()}));
  EXPECT_EQ(none.count.to_vector<int>(), (std::vector{0, 0}));
  EXPECT_EQ(component_statistics(none.labels, 1).areas.to_vector<int>(), (std::vector{0, 0, 0, 0}));
  const KeptBoxes kept = nms(zeros({0, 4}, {device()}), zeros({0}, {device()}), 0.5, {.most = 2});
  EXPECT_EQ(kept.indices.to_vector<int>(), (std::vector{-1, -1}));
  EXPECT_EQ(kept.count.item<int>(), 0);
}

TEST_P(Vision, MasksAreErodedAndDilatedAsBools) {
  const Tensor x = given("planes.odd");
  const Tensor eroded = erode(x > 50, Element2d::rectangle({2, 3}));
  EXPECT_EQ(eroded.dtype(), DType::boolean);
  EXPECT_EQ(largest_gap(eroded, given("erode_rectangle.odd") > 50), 0);
  EXPECT_EQ(largest_gap(dilate(x > 220, Element2d::ellipse({5, 7})), given("dilate_ellipse.odd") > 220), 0);
}

TEST_P(Vision, ColoursMatchOpenCv) {
  with_either_kernels([] {
    // OpenCV computes levels in fixed point, so a value near a half may go the other way. Hues in floats reach 360.
    for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 1e-6), std::pair(DType::u8, 1.0)}) {
      const double of_hues = dtype == DType::f32 ? 360 * tolerance : tolerance;
      const auto in = [dtype](const char* space) { return cast(given(std::string(name_of(dtype)) + space), dtype); };
      EXPECT_LE(largest_gap(rgb_to_gray(in(".rgb")), in(".gray")), tolerance);
      EXPECT_LE(largest_gap(rgb_to_hsv(in(".rgb")), in(".hsv")), of_hues);
      EXPECT_LE(largest_gap(hsv_to_rgb(in(".hsv")), in(".back")), tolerance);
      EXPECT_EQ(largest_gap(gray_to_rgb(in(".gray")), repeat(in(".gray"), {3, 1, 1})), 0);
      const Tensor many = repeat(in(".rgb"), {2, 1, 9, 7});
      EXPECT_LE(largest_gap(rgb_to_hsv(many), repeat(in(".hsv"), {2, 1, 9, 7})), of_hues);
    }
  });
}

TEST_P(Vision, GradientsMatchPyTorch) {
  const Tensor degrees(std::vector<float>{360, 1, 1}, {3, 1, 1}, device());
  const auto alone = [](const ImageOp& op) { return [=](const Tensor& x, const Tensor& /*other*/) { return op(x); }; };
  const std::map<std::string, std::function<Tensor(const Tensor&, const Tensor&)>> cases{
      {"filter", [](const Tensor& x, const Tensor& kernel) { return filter2d(x, kernel); }},
      {"gaussian", alone([](const Tensor& x) { return gaussian_blur(x, {5, 7}, 1.5); })},
      {"box", alone([](const Tensor& x) { return box_blur(x, 3, {PadMode::constant}); })},
      {"median", alone([](const Tensor& x) { return median_blur(x, 3); })},
      {"dilate", alone([](const Tensor& x) { return dilate(x, Element2d::rectangle({5, 7})); })},
      {"erode", alone([](const Tensor& x) { return erode(x, Element2d::rectangle(3), {.iterations = 2}); })},
      {"warp", [](const Tensor& x, const Tensor& matrices) { return warp_affine(x, matrices); }},
      {"gray", alone([](const Tensor& x) { return gray_to_rgb(rgb_to_gray(x)); })},
      {"to_hsv", alone(rgb_to_hsv)},
      {"from_hsv", alone([&](const Tensor& x) { return hsv_to_rgb(x * degrees); })},
      {"gram", gram_loss}};
  with_either_kernels([&] {
    for (const auto& [name, formula] : cases) {
      const NamedTensors expected = with_prefix(reference("vision"), "slopes." + name + ".");
      std::vector inputs{given("slopes.x")};
      if (expected.contains("other")) inputs.emplace_back(expected.at("other"), device());
      const Tensor y = formula(inputs.front(), inputs.back());
      for (int i = 0; const Tensor& slope : gradients(sum(y * Tensor(expected.at("weights"), device())), inputs)) {
        EXPECT_TRUE(close_to(slope.read(), expected.at("d" + std::to_string(i++)), 1e-5)) << name << " " << i;
      }
      EXPECT_TRUE(close_to(y.read(), expected.at("y"), 1e-5)) << name;
    }
  });
}

TEST_P(Vision, TheFirstOfEqualPixelsTakesTheGradient) {
  const Tensor x(std::vector<float>{5, 5, 1, 5}, {1, 4}, device());
  const Tensor y = dilate(x, Element2d::rectangle({1, 3}));
  EXPECT_EQ(gradients(sum(y), {x})[0].to_vector(), (std::vector<float>{2, 1, 0, 1}));
}

TEST_P(Vision, ShearsAndShiftsMatchTorchvision) {
  const Tensor x = slice(slice(unsqueeze(given("adjust.levels"), 0), 2, 0, 7), 3, 0, 9) / 255.0;
  const Tensor angles(std::vector<float>{20, 0}, {2}, device());
  const Tensor y = affine(concat({x, x}, 0),
                          {.shear_x = 10, .shear_y = -15, .scale = 0.9, .degrees = angles, .right = 1, .down = -2});
  EXPECT_LT(largest_gap(unbind(y)[0], given("adjust.sheared")), 1e-5);
  EXPECT_GT(largest_gap(unbind(y)[1], given("adjust.sheared")), 0.1);
}

TEST_P(Vision, AWarpFromFarAwayOrNowhereGivesTheBorder) {
  with_either_kernels([] {
    for (const float shift : {1e20F, -3e9F, NAN}) {
      const Tensor matrix(std::vector<float>{1, 0, shift, 0, 1, 0}, {2, 3}, device());
      const Tensor y = warp_affine(given("planes.odd"), matrix, {.border = {.value = 7}, .inverse = true});
      EXPECT_THAT(y.to_vector(), ::testing::Each(7)) << shift;
    }
  });
}

TEST_P(Vision, ComponentsAreNumberedAsBySciPy) {
  with_either_kernels([] {
    for (const auto& [size, masks] : with_prefix(reference("vision"), "masks.")) {
      for (const int neighbours : {4, 8}) {
        const Tensor expected = given("labels_" + std::to_string(neighbours) + "." + size);
        const Components found = connected_components(Tensor(masks, device()), neighbours);
        EXPECT_EQ(found.labels.to_vector<int>(), expected.to_vector<int>()) << size << " with " << neighbours;
        EXPECT_EQ(found.count.to_vector<int>(), amax(expected, {1, 2}).to_vector<int>());
      }
    }
  });
}

TEST_P(Vision, StatisticsMatchOpenCvAndArePaddedOrCutOff) {
  with_either_kernels([] {
    const Tensor expected = given("statistics");
    for (const std::int64_t more : {3, -5}) {
      const ComponentStatistics found = component_statistics(given("labels_4.wide"), expected.size(0) - 1 + more);
      const Tensor table =
          concat({cast(found.boxes, DType::f32), unsqueeze(cast(found.areas, DType::f32), -1), found.centroids}, -1);
      EXPECT_LT(largest_gap(unbind(table)[2], pad(expected, {0, 0, 0, more})), 1e-5);
    }
  });
}

TEST_P(Vision, ASpiralIsOneComponent) {
  with_either_kernels([] {
    const Tensor mask = spiral_mask(513, device());
    const Components found = connected_components(mask, 4);
    EXPECT_EQ(found.count.item<int>(), 1);
    EXPECT_EQ(largest_gap(found.labels, mask), 0);
    const ComponentStatistics statistics = component_statistics(found.labels, 1);
    EXPECT_EQ(statistics.areas.to_vector<int>()[1], sum(mask).item<int>());
    EXPECT_EQ(unbind(statistics.boxes)[1].to_vector<int>(), (std::vector{0, 0, 513, 513}));
  });
}

TEST_P(Vision, ManyThreadsFindTheComponentsThatOneDoes) {
  manual_seed(2);
  for (const auto& [neighbours, share] : {std::pair(4, 0.59), std::pair(8, 0.41)}) {  // Where they wind the most.
    const Tensor masks = detach(rand({2, 300, 384}) < share);
    const Tensor by_runs = detach(connected_components(masks, neighbours).labels);
    const Tensor areas = detach(component_statistics(by_runs, 500).areas);
    const PlannedWith options({.passes = false});
    const Tensor by_forest = connected_components(masks.to(device()), neighbours).labels;
    EXPECT_EQ(largest_gap(by_forest, by_runs), 0);
    EXPECT_EQ(largest_gap(component_statistics(by_forest, 500).areas, areas), 0);
  }
}

TEST_P(Vision, SuppressionMatchesTorchvisionWithTiesAndEmptyBoxes) {
  const PlannedWith options({.poison = true});
  const Tensor boxes = given("nms.boxes");
  const Tensor scores = given("nms.scores");
  const Tensor expected = given("nms.kept");
  const KeptBoxes kept = nms(boxes, scores, 0.25);
  EXPECT_EQ(kept.indices.to_vector<int>(), expected.to_vector<int>());
  EXPECT_EQ(kept.count.to_vector<int>(), sum(expected >= 0, {1}).to_vector<int>());
  EXPECT_EQ(
      largest_gap(nms(boxes, scores, 0.25, {.classes = given("nms.classes")}).indices, given("nms.kept_by_class")), 0);
  EXPECT_EQ(largest_gap(nms(boxes, scores, 0.25, {.most = 9}).indices, slice(expected, 1, 0, 9)), 0);
  EXPECT_EQ(largest_gap(nms(boxes, scores, 0.25, {.min_score = 0.5}).indices,
                        where(gather(scores, 1, expected) > 0.5, expected, -1)),
            0);
  EXPECT_EQ(nms(boxes, fill(scores, NAN), 0.25).count.to_vector<int>(), (std::vector{0, 0}));
}

TEST_P(Vision, SuppressedBoxesCanBePickedInALoss) {
  const Tensor scores(std::vector<float>{0.5, 0.9, 0.3}, {3}, device());
  const Tensor boxes(std::vector<float>{0, 0, 4, 4, 0, 0, 4, 3, 5, 5, 6, 6}, {3, 4}, device());
  const Tensor loss = sum(gather(scores, 0, nms(boxes, scores, 0.5, {.most = 2}).indices));
  EXPECT_EQ(gradients(loss, {scores})[0].to_vector(), (std::vector<float>{0, 1, 1}));
}

TROUPE_ON_EVERY_DEVICE(Vision);

TEST(VisionThreads, ChangeNoByte) {
  const auto bytes_with = [](int threads, const Tensor& y) {
    const auto backend = detail::make_backend({}, {.threads = threads});
    const detail::Assignment assignment{detail::apply(detail::Placeholder(1, 0), {}, y.type()), y};
    detail::Plan plan(*backend, detail::optimize({&assignment, 1}));
    std::vector<std::byte> bytes(y.type().bytes());
    const detail::Memory arena = backend->allocate(plan.arena_bytes());
    plan.run(std::array<void*, 2>{arena.get(), bytes.data()}, plan.whole());
    return bytes;
  };
  const Tensor x = detach(rand({2, 3, 131, 167}));
  auto ops = ops_on_planes({});
  ops["hsv"] = [](const Tensor& rgb) { return hsv_to_rgb(rgb_to_hsv(rgb)); };
  ops["components"] = [](const Tensor& levels) { return connected_components(levels > 0.5).labels; };
  for (const auto& [name, op] : ops) EXPECT_TRUE(bytes_with(1, op(x)) == bytes_with(4, op(x))) << name;
}

TEST(VisionArguments, EllipsesAreOpenCvs) {
  for (const auto& [name, expected] : with_prefix(reference("vision"), "ellipse.")) {
    EXPECT_EQ(Element2d::ellipse(expected.type().shape).covers, Tensor(expected).to_vector<std::uint8_t>()) << name;
  }
}

TEST(VisionArguments, PaddingCanRepeatTheEdge) {
  EXPECT_EQ(pad(arange(3), {2, 3}, {PadMode::symmetric}).to_vector<int>(), (std::vector{1, 0, 0, 1, 2, 2, 1, 0}));
}

TEST(VisionArguments, AreRefusedWithTheirCause) {
  const Tensor x = zeros({1, 2, 4, 4});
  EXPECT_THAT([&] { rgb_to_hsv(x); },
              refuses("rgb_to_hsv: expected images[..., 3, height, width], got f32[1, 2, 4, 4]"));
  EXPECT_THAT([&] { box_blur(cast(x, DType::i32), 3); }, refuses("images of floats or u8"));
  EXPECT_THAT([&] { box_blur(zeros({4}), 3); }, refuses("images[..., height, width]"));
  EXPECT_THAT([&] { box_blur(x, 1'000'000); }, refuses("at most 4095"));
  EXPECT_THAT([&] { median_blur(x, {3, 4}); }, refuses("an odd size"));
  EXPECT_THAT([&] { gaussian_blur(x, 3, NAN); }, refuses("a sigma above 0"));
  EXPECT_THAT([&] { filter2d(x, zeros({3})); }, refuses("a kernel[rows, columns]"));
  EXPECT_THAT([&] { erode(x, {{1, 2}, {0, 0}}); }, refuses("not all 0"));
  EXPECT_THAT([&] { erode(x, {{3, 3}, {1}}); }, refuses("an entry for each"));
  EXPECT_THAT([&] { warp_affine(x, zeros({2, 2, 3})); }, refuses("matrices[batch, 2, 3]"));
  EXPECT_THAT([&] { affine(x, {.degrees = zeros({3})}); }, refuses("a number for all of them or for each"));
  EXPECT_THAT([&] { connected_components(x, 6); }, refuses("4 or 8 neighbours"));
  EXPECT_THAT([&] { component_statistics(x, 3); }, refuses("integer labels"));
  EXPECT_THAT([&] { nms(zeros({3, 4}), zeros({2}), 0.5); }, refuses("boxes[..., n, 4] and scores[..., n]"));
  EXPECT_THAT([&] { gram_loss(x, zeros({1, 3, 2})); }, refuses("a target with their channels"));
}

}  // namespace
}  // namespace troupe::testing
