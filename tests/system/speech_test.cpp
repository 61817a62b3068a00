// examples/speech, on recordings in which each digit is a tone.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using nlohmann::json;

/// A WAV file of 16 bits and one channel.
std::string tone(int hertz, int rate = 8000) {
  constexpr int frames = 3000;
  std::string bytes;
  const auto number = [&](int value, int size) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  };
  bytes += "RIFF";
  number(36 + (2 * frames), 4);
  bytes += "WAVEfmt ";
  for (const auto& [value, size] : {std::pair{16, 4}, {1, 2}, {1, 2}, {rate, 4}, {2 * rate, 4}, {2, 2}, {16, 2}}) {
    number(value, size);
  }
  bytes += "data";
  number(2 * frames, 4);
  for (int i = 0; i < frames; ++i) number(static_cast<int>(9000 * std::sin(6.283 * hertz * i / rate)), 2);
  return bytes;
}

class Speech : public JobTest {
 protected:
  void SetUp() override {
    if (!exists(program_folder() / "speech")) GTEST_SKIP() << "the speech example was not built: it needs libsndfile";
    create_directory(folder_ / "takes");
    for (int digit = 0; digit < 10; ++digit) {
      for (const int take : {0, 1, 5, 6}) {
        write_file(folder_ / fmt::format("takes/{}_tone_{}.wav", digit, take), tone((300 * (digit + 1)) + take));
      }
    }
    job_ = {{"model.width", "32"}, {"model.layers", "2"},      {"data.path", "'takes'"},
            {"train.batch", "6"},  {"train.micro_batch", "2"}, {"train.steps", "200"},
            {"eval.every", "20"},  {"optimizer.lr", "0.01"},   {"train.exact", "true"}};
  }

  Process& speech(const Words& arguments) {
    return start(Words{program_folder() / "speech"} + arguments + Words{"--device", "cpu", "--threads", "1"});
  }
};

TEST_F(Speech, LearnsToSpellOnThreeWorkersAndScoresTheSameOnOne) {
  expect_exit(speech({"train", job_file(), "--out", run_.path, "--workers", "3"}), exit_finished, {"cer", "wer"});
  const std::string log = read_file(run_.path / "log.jsonl");
  const auto event_at = [&](std::size_t line) { return json::parse(log.substr(line, log.find('\n', line) - line)); };
  const json last = event_at(log.rfind(R"({"event":"eval")"));
  EXPECT_GT(event_at(log.find(R"({"event":"eval")"))["cer"], 0.6);
  EXPECT_LT(last["cer"], 0.5) << "it ends between 0 and 0.25, by the seed";

  Process& alone = speech({"eval", run_.path, "--json", "--workers", "1"});
  expect_exit(alone, exit_finished);
  const json again = json::parse(alone.output());
  for (const char* const metric : {"loss", "cer", "wer", "length_ratio"}) {
    EXPECT_EQ(again.at(metric), last.at(metric)) << metric;
  }
}

TEST_F(Speech, NamesARecordingThatItCannotUse) {
  const auto refuses = [&](const std::string& name, const std::string& bytes, const std::string& fault) {
    write_file(folder_ / "takes" / name, bytes);
    expect_exit(speech({"train", job_file(), "--out", run_.path}), exit_bad_input, {name, fault});
    remove(folder_ / "takes" / name);
  };
  refuses("seven.wav", tone(440), "expected a name like");
  refuses("7_tone_9.wav", tone(440, 16000), "8 kHz");
  refuses("7_tone_9.wav", "no sound", "cannot be read");
}

}  // namespace
}  // namespace troupe::test
