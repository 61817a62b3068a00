#include "troupe/rl/detail/animation.hpp"

#include <fmt/format.h>
#include <gif_lib.h>

#include "troupe/core/detail/partial_file.hpp"
#include "troupe/rl/detail/evaluator.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::detail {
namespace {

/// A GIF that loops, with six levels of each colour. Small pictures are enlarged.
class Animation {
 public:
  Animation(const std::filesystem::path& file, TensorType type) : file_(file), type_(std::move(type)) {
    const Shape& shape = type_.shape;
    if (type_.dtype != DType::u8 || shape.size() != 3 || type_.size() == 0 || std::max(shape[1], shape[2]) > 16384) {
      throw InputError(
          fmt::format("the environment renders {}, expected u8[channels, height, width]", to_string(type_)));
    }
    zoom_ = std::max<std::int64_t>(1, 240 / std::max(shape[1], shape[2]));
    gif_.reset(EGifOpen(
        &bytes_,
        [](GifFileType* gif, const GifByteType* bytes, int count) {
          static_cast<std::string*>(gif->UserData)->append(reinterpret_cast<const char*>(bytes), count);
          return count;
        },
        nullptr));
    check(gif_ ? GIF_OK : GIF_ERROR);
    std::array<GifColorType, 256> colours{};
    const auto level = [](int number) { return static_cast<GifByteType>(number % 6 * 51); };
    for (int i = 0; i < 216; ++i) colours[i] = {level(i / 36), level(i / 6), level(i)};
    const ColorMapObject palette{256, 8, false, colours.data()};
    EGifSetGifVersion(gif_.get(), true);
    check(EGifPutScreenDesc(gif_.get(), width(), height(), 8, 0, &palette));
    constexpr std::array<GifByteType, 3> for_ever{1, 0, 0};
    check(EGifPutExtensionLeader(gif_.get(), APPLICATION_EXT_FUNC_CODE));
    check(EGifPutExtensionBlock(gif_.get(), 11, "NETSCAPE2.0"));
    check(EGifPutExtensionBlock(gif_.get(), for_ever.size(), for_ever.data()));
    check(EGifPutExtensionTrailer(gif_.get()));
  }

  /// Three channels are red, green and blue. Of any other number, it shows the last in grey.
  void add(const HostTensor& picture) {
    if (picture.type() != type_)
      throw InputError(fmt::format("the environment renders {} after {}", to_string(picture.type()), to_string(type_)));
    constexpr std::array<GifByteType, 4> four_hundredths{0, 4, 0, 0};
    check(EGifPutExtension(gif_.get(), GRAPHICS_EXT_FUNC_CODE, four_hundredths.size(), four_hundredths.data()));
    check(EGifPutImageDesc(gif_.get(), 0, 0, width(), height(), false, nullptr));
    const Shape& shape = type_.shape;
    const std::span<const std::uint8_t> pixels = picture.values<std::uint8_t>();
    std::vector<GifPixelType> line(width());
    for (int y = 0; y < height(); ++y) {
      for (int x = 0; x < width(); ++x) {
        const auto level = [&](std::int64_t channel) {
          const std::int64_t plane = shape[0] == 3 ? channel : shape[0] - 1;
          return (pixels[(((plane * shape[1]) + (y / zoom_)) * shape[2]) + (x / zoom_)] + 25) / 51;
        };
        line[x] = static_cast<GifPixelType>((36 * level(0)) + (6 * level(1)) + level(2));
      }
      check(EGifPutLine(gif_.get(), line.data(), width()));
    }
    flush();
  }

  void publish() {
    gif_.reset();
    flush();
    file_.publish();
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { EGifCloseFile(gif, nullptr); }
  };

  static void check(int status) { ensure(status == GIF_OK, "giflib encodes a picture in memory"); }
  int width() const { return static_cast<int>(zoom_ * type_.shape[2]); }
  int height() const { return static_cast<int>(zoom_ * type_.shape[1]); }
  void flush() {
    file_.append(std::as_bytes(std::span(bytes_)));
    bytes_.clear();
  }

  PartialFile file_;
  TensorType type_;
  std::int64_t zoom_ = 1;
  std::string bytes_;
  std::unique_ptr<GifFileType, Close> gif_;
};

HostTensor picture_of(Episodes& episodes, const World& world) {
  HostTensor picture = episodes.render();
  if (picture.type().size() > 0) return picture;
  if (world.spaces.observation.dtype == DType::u8) return {world.spaces.observation, episodes.observations()};
  throw InputError("--episode needs pictures; give the environment a function `render`");
}

}  // namespace

void write_episode(const Policy& policy, const std::filesystem::path& file) {
  const auto act = [&] {
    Trace::current()->samples = 1;
    return policy.actions(placeholder(slot::batch, 0, policy.observations({1}), Device::cpu()));
  };
  LoadedModel model(*policy.algorithm, act, Device::cpu());
  const Inference weights = model.inference();
  GuardedThread thread(policy.world.timeout, [] {});
  std::optional<Animation> animation;
  Evaluator(policy, weights, thread, 1).play({0, 1}, [&](Episodes& episodes) {
    const HostTensor picture = picture_of(episodes, policy.world);
    if (!animation) animation.emplace(file, picture.type());
    animation->add(picture);
  });
  animation.value().publish();
}

}  // namespace troupe::detail
