#include "troupe/core/config.hpp"

#include <fmt/format.h>

#include <limits>

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

Config config_with(const std::string& assignment) { return Config::parse("", "job.toml", {assignment}); }

TEST(Config, ReadsEachTypeInEachOfTomlsWaysToNest) {
  const auto config = Config::parse("on = true\na.n = 3\nb = {x = 0.5}\n[c.d]\nname = 'é'\nsizes = [1, 2]\nnone = []");
  EXPECT_TRUE(config.get<bool>("on"));
  EXPECT_EQ(config.get<int>("a.n"), 3);
  EXPECT_EQ(config.get<double>("b.x"), 0.5);
  EXPECT_EQ(config.get<std::string>("c.d.name"), "é");
  EXPECT_THAT(config.get<std::vector<std::int64_t>>("c.d.sizes"), ElementsAre(1, 2));
  EXPECT_THAT(config.get<std::vector<std::string>>("c.d.none"), ElementsAre());
  EXPECT_EQ(config.find<int>("absent"), std::nullopt);
  EXPECT_EQ(config.get("left_out", 7), 7);
  EXPECT_NO_THROW(config.reject_unknown_keys());
}

TEST(Config, NumbersConvertOnlyWithoutLoss) {
  const auto config = Config::parse("lr = 1\nsteps = 1e5\nhalf = 2.5\nbig = 3000000000\nodd = nan\nbetas = [0, 0.5]");
  EXPECT_EQ(config.get<double>("lr"), 1.0);
  EXPECT_EQ(config.get<std::int64_t>("steps"), 100000);
  EXPECT_THAT(config.get<std::vector<double>>("betas"), ElementsAre(0.0, 0.5));
  EXPECT_EQ(refusal([&] { config.get<std::int64_t>("half"); }), "job.toml:3: half is 2.5, expected a whole number");
  EXPECT_THAT(refusal([&] { config.get<int>("big"); }), StartsWith("job.toml:4: big is 3000000000, expected"));
  EXPECT_EQ(refusal([&] { config.get<double>("odd"); }), "job.toml:5: odd is nan, expected a finite number");
}

TEST(Config, AFaultNamesFileLineKeyAndValue) {
  const auto config = Config::parse("\n[train]\nbatch = 0\nexact = 'yes'\nprecision = 'fp32'", "jobs/a.toml");
  EXPECT_EQ(refusal([&] { config.require(false, "train.batch", "at least 1"); }),
            "jobs/a.toml:3: train.batch is 0, expected at least 1");
  EXPECT_EQ(refusal([&] { config.get("train.exact", false); }),
            R"(jobs/a.toml:4: train.exact is "yes", expected true or false)");
  EXPECT_EQ(refusal([&] { config.choice("train.precision", {"f32", "bf16"}, "f32"); }),
            R"(jobs/a.toml:5: train.precision is "fp32", expected one of "f32", "bf16"; did you mean "f32"?)");
  EXPECT_EQ(refusal([&] { config.choice("model.kind", {"mlp", "cnn"}); }),
            R"(jobs/a.toml: model.kind is missing, expected one of "mlp", "cnn")");
}

TEST(Config, BadSyntaxIsShownWithAdvice) {
  const auto fault = [](const std::string& line) { return refusal([&] { Config::parse("a = 1\n" + line + "\n"); }); };
  EXPECT_THAT(fault("kind = cnn"), AllOf(StartsWith("job.toml:2: `kind = cnn`"), HasSubstr("between quotes")));
  EXPECT_THAT(fault("kind = “cnn”"), EndsWith("use straight quotes"));
  EXPECT_THAT(fault("exact = True"), EndsWith("in lower case"));
  EXPECT_THAT(fault(R"(path = "C:\Users")"), HasSubstr("single quotes"));
  EXPECT_THAT(fault("batch: 3"), HasSubstr("expected key = value"));
  EXPECT_THAT(fault("a = 2"), AllOf(StartsWith("job.toml:2:"), EndsWith("give each key and section once")));
}

TEST(Config, LettersBeyondAsciiAreTextInQuotesAndAFaultOutside) {
  for (const std::string letter : {"é", "§", "я", "あ", "\uFE0F", "🙂"}) {
    const auto config = Config::parse(fmt::format("a = \"\"\"\\\n  {0}\"\"\" # {0}\nb = '{0}'", letter));
    EXPECT_EQ(config.get<std::string>("a"), letter);
    EXPECT_EQ(config.get<std::string>("b"), letter);
    for (const std::string& line : {letter + " = 1", "a = " + letter, "a = 1" + letter, "[" + letter + "]"}) {
      EXPECT_THAT(refusal([&] { Config::parse(line); }), StartsWith("job.toml:1: `" + line + "` is not TOML"));
    }
    EXPECT_THAT(refusal([&] { Config::parse("'" + letter + "' = 1").reject_unknown_keys(); }), HasSubstr(letter));
  }
  EXPECT_THAT(refusal([] { Config::parse("[=]"); }), HasSubstr("is not TOML"));
}

TEST(Config, AnUnknownKeyGetsTheNearestKnownOne) {
  const auto fault = [](const std::string& text) {
    const auto config = Config::parse(text);
    for (const char* key : {"seed", "train.batch", "train.epochs", "optimizer.lr", "optimizer.eps"})
      config.find<int>(key);
    return refusal([&] { config.reject_unknown_keys(); });
  };
  EXPECT_EQ(fault("[train]\nzpochs = 1\nbacth = 1"),
            "job.toml:2: unknown key train.zpochs; did you mean train.epochs?");
  for (const char* key :
       {"train.bacth", "train.batch_size", "training.batch", "Train.Batch", "batch", "eval.batch", "'train.batch'"}) {
    EXPECT_THAT(fault(key + " = 1"s), EndsWith("did you mean train.batch?")) << key;
  }
  EXPECT_THAT(fault("train.seed = 1"), EndsWith("did you mean seed?"));
  EXPECT_THAT(fault("optimizer.learning_rate = 1"), EndsWith("[optimizer] takes eps, lr"));
  EXPECT_THAT(fault("logging.level = 1"), EndsWith("takes [optimizer], [train], seed"));
}

TEST(Config, AMissingKeyPointsAtItsMisspellingButNotAtANamesake) {
  const auto config = Config::parse("[train]\nbacth = 1\n[data]\nkind = 'idx'");
  EXPECT_EQ(refusal([&] { config.get<int>("train.batch"); }),
            "job.toml:2: train.batch is missing; did you mean it where train.bacth stands?");
  EXPECT_EQ(refusal([&] { config.get<std::string>("model.kind"); }),
            "job.toml: model.kind is missing, expected a string");
}

TEST(Config, AnOverrideIsTomlOrElseText) {
  EXPECT_EQ(Config::parse("a.b = 1", "job.toml", {"a.b=2", "a.b = 3"}).get<int>("a.b"), 3);
  EXPECT_THAT(config_with("a=[1, 2]").get<std::vector<std::int64_t>>("a"), ElementsAre(1, 2));
  EXPECT_EQ(config_with("a='q'").get<std::string>("a"), "q");
  EXPECT_EQ(config_with("a={b = 1, c.d = 2}").get<int>("a.c.d"), 2);
  for (const std::string text : {"5min", "x=y", "2024", "1e3", "true", "2024-01-02", "1\nb = 2", ""}) {
    EXPECT_EQ(config_with("a=" + text).get<std::string>("a"), text);
  }
  EXPECT_EQ(refusal([] { config_with("a=many").get<double>("a"); }), R"(--set: a is "many", expected a finite number)");
  for (const char* bad : {"a", "=1", "a..b=1", "a b=1"}) {
    EXPECT_THAT(refusal([&] { config_with(bad); }), EndsWith("expected section.key=value")) << bad;
  }
  EXPECT_THAT(refusal([] { config_with("a=\xE9"); }), HasSubstr("not UTF-8"));
}

TEST(Config, APathStartsAtTheFileOrForAnOverrideAtTheCurrentFolder) {
  const ScratchFolder folder;
  const auto file = folder.write("deep/jobs/job.toml", "a = './data/'\nb = '../data'\nc = '/data'\ne = ''");
  fs::create_directory_symlink(file.parent_path(), folder.path() / "link");
  const auto config = Config::load(folder.path() / "link/job.toml", {"d=here"});
  EXPECT_EQ(config.path("a"), folder.path() / "link/data");
  EXPECT_EQ(config.path("b"), folder.path() / "deep/data");
  EXPECT_EQ(config.path("c"), "/data");
  EXPECT_EQ(config.path("d"), fs::current_path() / "here");
  EXPECT_THAT(refusal([&] { config.path("e"); }), EndsWith("expected a path"));
  EXPECT_EQ(Config::parse(config.to_toml(), "/elsewhere/job.toml").path("a"), folder.path() / "link/data");
}

TEST(Config, QuotedNumbersAndPathsFromWindowsGetAdvice) {
  const auto config = Config::parse("seed = '1'\na = \"data\\train.csv\"\nb = 'data\\x.csv'");
  EXPECT_THAT(refusal([&] { config.get<int>("seed"); }), EndsWith("; leave out the quotes"));
  for (const char* key : {"a", "b"}) EXPECT_THAT(refusal([&] { config.path(key); }), EndsWith("/ between its folders"));
}

TEST(Config, WritesTheJobInFull) {
  auto config = Config::parse("[train]\nbatch = 8\n[optimizer]\nlr = 1");
  config.get<std::int64_t>("seed", 0);
  config.get<double>("optimizer.lr");
  config.find<double>("train.clip");
  config.set("train.micro_batch", 4);
  EXPECT_EQ(config.to_toml(), "seed = 0\n\n[optimizer]\nlr = 1.0\n\n[train]\nbatch = 8\nmicro_batch = 4\n");
}

TEST(Config, WhatItWritesReadsBackExactly) {
  const std::vector<double> numbers = {0.1 + 0.2, 1e-3, 1e15, 1e16, 1e22, -1.0 / 3, 5e-324, 1.7976931348623157e308};
  const std::string text = "\"\\ \n\r\t\0\x1b\x7f é € 🙂 \u2028 # '"s;
  auto config =
      Config::parse("when = 2024-01-02T03:04:05Z\n'a b'.c = 1\n[[groups]]\nlr = 1\n[x.'y.z']\nw = [[1], 'a']");
  config.set("a.b.numbers", numbers);
  config.set("a.text", text);
  config.set("least", std::numeric_limits<std::int64_t>::min());
  const auto again = Config::parse(config.to_toml());
  EXPECT_EQ(again.entries(), config.entries());
  EXPECT_EQ(again.get<std::vector<double>>("a.b.numbers"), numbers);
  EXPECT_EQ(again.get<std::string>("a.text"), text);
  EXPECT_EQ(again.get<std::int64_t>("least"), std::numeric_limits<std::int64_t>::min());
}

TEST(Config, ReadsFilesAsWindowsSavesThem) {
  const ScratchFolder folder;
  for (const std::string& bytes : {"\xEF\xBB\xBFk='é'\r\n"s, "k='\xE9'\r\n"s, "\xFF\xFEk\0=\0'\0\xE9\0'\0\r\0\n\0"s}) {
    EXPECT_EQ(Config::load(folder.write("job.toml", bytes)).get<std::string>("k"), "é");
  }
}

TEST(Config, WhatIsNoJobFileIsRefusedByName) {
  const ScratchFolder folder;
  EXPECT_THAT(refusal([&] { Config::load(folder.path() / "gone.toml"); }),
              HasSubstr("gone.toml: cannot be read: No such"));
  EXPECT_THAT(refusal([&] { Config::load(folder.path()); }), EndsWith("Is a directory"));
  EXPECT_THAT(refusal([&] { Config::load(folder.write("big", std::string(2 << 20, '#'))); }),
              HasSubstr("big: is larger"));
  EXPECT_THAT(refusal([] { Config::parse("a = " + std::string(100'000, '[')); }), StartsWith("job.toml:1:"));
  for (const int depth : {4000, 400'000}) {
    std::string key;
    for (int i = 0; i < depth; ++i) key += "a.";
    EXPECT_THAT(refusal([&] { Config::parse(key + "a = 1"); }), HasSubstr("limit"));
  }
}

}  // namespace
}  // namespace troupe::test
