#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/data/detail/jinja/template.hpp"

namespace troupe::test {
namespace {

namespace jinja = detail::jinja;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string jinja_text(const std::string& source, const jinja::Dict& variables = {}) {
  return std::string(jinja::Template(source, "t.jinja").render(variables).text.view());
}

std::string jinja_fault(const std::string& source) {
  return refusal([&] { jinja_text(source); });
}

std::string repeated_text(const std::string& part, int times) {
  std::string text;
  for (; times > 0; --times) text += part;
  return text;
}

TEST(Jinja, GivesTheTextsAndRefusalsOfTransformers) {
  const std::string file = TROUPE_SOURCE_DIR "/tests/reference/jinja_cases.json";
  const auto reference = detail::parse_ordered_json(detail::read_file(file, 1 << 20), file);
  const jinja::Value variables = jinja::value_from(reference["variables"]);
  ASSERT_GT(reference["cases"].size(), 80U);
  for (const auto& entry : reference["cases"]) {
    SCOPED_TRACE(entry[0]);
    if (entry[1].is_null()) {
      EXPECT_THROW(jinja_text(entry[0], variables.dict()), InputError);
    } else {
      EXPECT_NO_THROW(EXPECT_EQ(jinja_text(entry[0], variables.dict()), entry[1].get<std::string>()));
    }
  }
}

TEST(Jinja, KnowsWhichBytesItQuotesHoweverTheyAreCutAndJoined) {
  const auto quotes_of = [](const std::string& source) {
    const jinja::Value variables = jinja::value_from({{"s", " a<b,c "}, {"d", {{"k", "v\n"}}}}, 7);
    const jinja::Text text = jinja::Template(source, "t.jinja").render(variables.dict()).text;
    std::vector<std::string> quotes;
    for (const jinja::Quote& quote : text.quotes()) {
      EXPECT_EQ(quote.source, 7U);
      quotes.emplace_back(text.view().substr(quote.begin, quote.end - quote.begin));
    }
    return quotes;
  };
  EXPECT_THAT(quotes_of("{{ ('[' + s | trim ~ ']')[:-2] | upper }}"), ElementsAre("A<B,"));
  EXPECT_THAT(quotes_of("{{ s.split(',') | map('trim') | join('+') }}"), ElementsAre("a<b", "c"));
  EXPECT_THAT(quotes_of("{{ s.replace('<', '') }}|{{ s[::-1].replace(',', '-') }}"),
              ElementsAre(" ab,c ", " c", "b<a "));
  EXPECT_THAT(quotes_of("{{ d | tojson }}{{ d }}"), ElementsAre("k", "v\\n", "k", "v\\n"));
  EXPECT_THAT(
      quotes_of("{% macro m(x) %}({{ x }}){% endmacro %}{% set t %}{{ m(s[1]) }}{% endset %}{{ '{}!'.format(t) }}"),
      ElementsAre("a"));
}

TEST(Jinja, RefusesWhatItLacksByNameAndLine) {
  EXPECT_EQ(jinja_fault("a\n{% include 'b' %}"), "t.jinja:2: the tag `include` is not supported");
  EXPECT_EQ(jinja_fault("\n\n{{ 1 | batch(2) }}"), "t.jinja:3: the filter `batch` is not supported");
  EXPECT_EQ(jinja_fault("{{ 'a\n' }}\n{{ 1 is escaped }}"), "t.jinja:3: the test `escaped` is not supported");
  EXPECT_EQ(jinja_fault("{#\n#}{{ 'a'.zfill(3) }}"), "t.jinja:2: `zfill()` is not defined, or not supported");
  EXPECT_EQ(jinja_fault("{{ [] | join(glue=1) }}"), "t.jinja:1: the argument `glue` is not supported here");
  EXPECT_EQ(jinja_fault("{{ '%s' % 1 }}"), "t.jinja:1: `%` is not supported for a string and an integer");
  EXPECT_THAT(jinja_fault("{% for a in b recursive %}{% endfor %}"), HasSubstr("`recursive`"));
  EXPECT_THAT(jinja_fault("{{ 'a' | safe + '<' }}"), HasSubstr("`safe`"));
  EXPECT_THAT(jinja_fault("{{ strftime_now('%s') }}"), HasSubstr("`%s`"));
  EXPECT_THAT(jinja_fault("{{ 2 ** 63 }}"), HasSubstr("64 bits"));
}

TEST(Jinja, NamesTheCauseOfAMistake) {
  EXPECT_EQ(jinja_fault("{% if a %}\nb"), "t.jinja:2: expected `endif`, but the template ends");
  EXPECT_EQ(jinja_fault("\n{{ 'a }}\n\n"), "t.jinja:2: a string is not closed");
  EXPECT_EQ(jinja_fault("{{ a\n\n"), "t.jinja:1: a tag is not closed with `}}`");
  EXPECT_EQ(jinja_fault("{{ “a” }}"), "t.jinja:1: unexpected character \"“\"");
  EXPECT_EQ(jinja_fault("\n{{ 'a' + bos }}"), "t.jinja:2: `+` is not supported for a string and the undefined `bos`");
  EXPECT_EQ(jinja_fault("{{ raise_exception('No.') }}"), "the chat template refuses the conversation: No.");
}

TEST(Jinja, LimitsStepsAndSizes) {
  const auto forever = [](const std::string& start, const std::string& step) {
    return jinja_fault("{% set n = namespace(x=" + start + ") %}{% set all = range(100000) %}{% for i in all %}" +
                       "{% for j in all %}{% set n.x = " + step + " %}{% endfor %}{% endfor %}");
  };
  EXPECT_EQ(forever("'a' * 9999", "n.x ~ ''"), "t.jinja:1: the template takes more steps than the limit of 10000000");
  EXPECT_EQ(forever("'a'", "n.x ~ n.x"), "t.jinja:1: a text is longer than the limit of 64 MiB");
  EXPECT_EQ(forever("0", "[n.x]"), "t.jinja:1: a value nests deeper than the limit of 100");
  EXPECT_THAT(jinja_fault("{{ '' * 9000000000000000000 }}"), HasSubstr("more steps"));
  EXPECT_THAT(jinja_fault(std::string((1 << 20) + 1, 'a')), HasSubstr("longer than the limit of 1 MiB"));
}

TEST(Jinja, LimitsEveryKindOfNesting) {
  for (const std::string part : {"(", "[", "-", "not ", "1 + ", "a if b else ", "f(", "a["}) {
    EXPECT_THAT(jinja_fault("{{ " + repeated_text(part, 5000) + "1 }}"), HasSubstr("nests deeper")) << part;
  }
  EXPECT_THAT(jinja_fault("{{ a" + repeated_text(" | trim", 5000) + " }}"), HasSubstr("nests deeper"));
  EXPECT_THAT(jinja_fault(repeated_text("{% if a %}", 5000)), HasSubstr("nests deeper"));
  EXPECT_THAT(jinja_fault("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
              StartsWith("t.jinja:1: the template nests"));
  EXPECT_EQ(jinja_text("{% set n = namespace() %}{% set n.n = n %}{{ n.n.n == n }}"), "True");
}

}  // namespace
}  // namespace troupe::test
