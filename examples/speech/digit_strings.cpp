#include "digit_strings.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <random>
#include <set>
#include <sndfile.hh>
#include <troupe/core/error.hpp>

using namespace troupe;

namespace {

constexpr std::int64_t string_samples = 20480;
constexpr std::int64_t most_words = 6;
constexpr std::int64_t most_letters = most_words * 6;
constexpr std::int64_t usual_pause = sample_rate / 10;
constexpr std::string_view digit_names[] = {"zero", "one", "two",   "three", "four",
                                            "five", "six", "seven", "eight", "nine"};

struct Take {
  std::string_view word;
  int number = -1;
  std::vector<float> sound;  ///< Its peak is 1.
};

Take read_take(const std::filesystem::path& file) {
  const auto require = [&](bool valid, const std::string& fault) {
    if (!valid) throw InputError(file.string() + ": " + fault);
  };
  Take take;
  const std::string name = file.stem();
  std::from_chars(name.data() + name.rfind('_') + 1, name.data() + name.size(), take.number);
  require(name[0] >= '0' && name[0] <= '9' && name[1] == '_' && take.number >= 0, "expected a name like 7_jackson_32");
  take.word = digit_names[name[0] - '0'];

  SndfileHandle wave(file.string());
  require(wave.error() == SF_ERR_NO_ERROR, std::string("cannot be read: ") + wave.strError());
  require(wave.channels() == 1 && wave.samplerate() == sample_rate, "expected one channel at 8 kHz");
  require(wave.frames() > 0 && wave.frames() <= string_samples - usual_pause, "expected up to 2.46 s of sound");
  take.sound.resize(wave.frames());
  require(wave.read(take.sound.data(), wave.frames()) == wave.frames(), "is cut short");
  const float peak = std::abs(std::ranges::max(take.sound, {}, [](float x) { return std::abs(x); }));
  for (float& x : take.sound) x /= std::max(peak, 1e-6F);
  return take;
}

struct Delivery {
  std::int64_t pause = usual_pause;  ///< Before the word.
  float speed = 1;
  float gain = 0.5;
};

/// A sample in the making.
class Utterance {
 public:
  /// Appends a take, unless there is no room for it.
  bool say(const Take& take, const Delivery& delivery = {}) {
    const auto length = static_cast<std::int64_t>(static_cast<float>(take.sound.size() - 1) / delivery.speed);
    if (words_ == most_words || std::ssize(sound_) + delivery.pause + length > string_samples) return false;
    sound_.resize(sound_.size() + delivery.pause);
    for (std::int64_t i = 0; i < length; ++i) {
      const float place = static_cast<float>(i) * delivery.speed;
      const auto before = static_cast<std::size_t>(place);
      sound_.push_back(delivery.gain * std::lerp(take.sound[before], take.sound[before + 1], place - before));
    }
    if (words_++ > 0) letters_.push_back(alphabet.find(' '));
    for (const char letter : take.word) letters_.push_back(alphabet.find(letter));
    return true;
  }

  data::Sample finish() && {
    sound_.resize(string_samples);
    letters_.resize(most_letters, -1);
    return {{sound_, {string_samples}}, {letters_, {most_letters}}};
  }

 private:
  std::vector<float> sound_;
  std::vector<std::int32_t> letters_;
  int words_ = 0;
};

/// Sample i begins with take i, and goes on with any others, each at a speed and loudness of its own.
class TrainingStrings final : public data::Dataset {
 public:
  explicit TrainingStrings(std::vector<Take> takes) : takes_(std::move(takes)) {}

  std::int64_t size() const override { return std::ssize(takes_); }
  data::Sample sample(std::int64_t index) const override { return joined(index, index); }

  void copy_augmented(std::int64_t index, std::uint64_t key, std::span<std::byte> input,
                      std::span<std::byte> target) const override {
    const data::Sample made = joined(index, key);
    std::ranges::copy(made.input.bytes(), input.begin());
    std::ranges::copy(made.target.bytes(), target.begin());
  }

 private:
  data::Sample joined(std::int64_t first, std::uint64_t key) const {
    std::mt19937_64 random(key);
    const auto between = [&](float low, float high) { return std::uniform_real_distribution(low, high)(random); };
    const auto delivery = [&] {
      return Delivery{std::lround(usual_pause * between(0.5, 2)), between(0.9, 1.1), between(0.2, 1)};
    };
    Utterance utterance;
    if (!utterance.say(takes_[first], delivery())) utterance.say(takes_[first]);
    while (utterance.say(takes_[random() % takes_.size()], delivery())) continue;
    return std::move(utterance).finish();
  }

  std::vector<Take> takes_;
};

class HeldOutStrings final : public data::Dataset {
 public:
  explicit HeldOutStrings(std::vector<Take> takes) {
    std::ranges::shuffle(takes, std::mt19937(0));  // NOLINT(bugprone-random-generator-seed): the same in every run.
    for (auto take = takes.begin(); take != takes.end();) {
      Utterance utterance;
      while (take != takes.end() && utterance.say(*take)) ++take;
      strings_.push_back(std::move(utterance).finish());
    }
  }

  std::int64_t size() const override { return std::ssize(strings_); }
  data::Sample sample(std::int64_t index) const override { return strings_[index]; }

 private:
  std::vector<data::Sample> strings_;
};

}  // namespace

data::Splits digit_strings(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (entry.path().extension() == ".wav") files.insert(entry.path());
  }
  if (files.empty()) throw InputError(folder.string() + ": has no WAV files; `./dev data speech` gets them");

  std::vector<Take> training;
  std::vector<Take> held_out;
  for (const std::filesystem::path& file : files) {
    Take take = read_take(file);
    (take.number < 5 ? held_out : training).push_back(std::move(take));
  }
  return {std::make_shared<TrainingStrings>(std::move(training)),
          std::make_shared<HeldOutStrings>(std::move(held_out))};
}
