// What becomes of a system message under templates that write it only sometimes, or never.

#include "tests/data/conversation_fixture.hpp"

namespace troupe::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class SystemMessagesInTraining : public ConversationFiles {
 protected:
  /// A template that puts the system message into the user's when this holds.
  void write_it_if(const std::string& condition) {
    format = format.with_template(
        "{% for m in messages if m.role != 'system' %}^{{ m.role[0] }}:"
        "{% if m.role == 'user' and messages[0].role == 'system' and (" +
            condition +
            ") %}{{ messages[0].content | replace('/quick', '') }}+{% endif %}"
            "{{ m.content }}{% if 'tool_calls' in m %}{{ m.tool_calls[0].function.name }}{% endif %}$"
            "{% endfor %}{% if add_generation_prompt %}^a:{% endif %}",
        "own.jinja");
  }

  /// Each message is the first letter of its role, and then its content. A "c" calls the tool of that name.
  static std::string conversation(const Lines& said) {
    const std::map<char, std::string> roles{
        {'s', "system"}, {'u', "user"}, {'a', "assistant"}, {'c', "assistant"}, {'t', "tool"}};
    detail::Json messages;
    for (const std::string& words : said) {
      detail::Json& message = messages.emplace_back(detail::Json{{"role", roles.at(words[0])}});
      if (words[0] == 'c') {
        message["tool_calls"][0]["function"] = {{"name", words.substr(1)}, {"arguments", "{}"}};
      } else {
        message["content"] = words.substr(1);
      }
    }
    return detail::Json{{"messages", messages}}.dump() + "\n";
  }

  Lines trained_on(const Lines& said) const { return spelt(read(conversation(said))); }
};

TEST_F(SystemMessagesInTraining, AreWhereThePromptForTheLastAnswerHasThem) {
  for (const char* const condition : {"loop.last", "loop.last and add_generation_prompt"}) {
    SCOPED_TRACE(condition);
    write_it_if(condition);
    EXPECT_THAT(trained_on({"sS", "u1", "a2"}), ElementsAre("^u:S+1$^a:<2$>"));
    EXPECT_THAT(trained_on({"sS", "u1", "a2", "u3", "a4"}), ElementsAre("^u:1$^a:<2$>^u:S+3$^a:<4$>"));
    EXPECT_THAT(trained_on({"sS", "u1", "a2", "u3"}), ElementsAre(testing::StartsWith("^u:S+1$^a:<2$>")));
    EXPECT_THAT(trained_on({"sS", "u1", "cf", "t2", "a3"}), ElementsAre("^u:S+1$^a:<f$>^t:2$^a:<3$>"));
    EXPECT_THAT(trained_on({"u1", "a2"}), ElementsAre("^u:1$^a:<2$>"));
  }
}

TEST_F(SystemMessagesInTraining, AreInBothSequencesOfAPreference) {
  write_it_if("loop.last");
  EXPECT_THAT(spelt(read(R"({"system": "S", "prompt": "q", "chosen": "y", "rejected": "n"})", pairs)),
              ElementsAre("^u:S+q$^a:<y$>", "^u:S+q$^a:<n$>"));
}

TEST_F(SystemMessagesInTraining, AreSaidToBeLateIfAnEarlierAnswerLacksThem) {
  const auto says_so = Contains(HasSubstr("puts the system message after some answers"));
  const std::string two_answers = conversation({"sS", "u1", "a2", "u3", "a4"});
  write_it_if("loop.last");
  EXPECT_THAT(read(two_answers).train->notes(), says_so);
  EXPECT_THAT(read(conversation({"sS", "u1", "a2"})).train->notes(), Not(says_so));
  write_it_if("loop.first");
  EXPECT_THAT(read(two_answers).train->notes(), Not(says_so));
}

TEST_F(SystemMessagesInTraining, AreRefusedIfTheTemplateNeverWritesThem) {
  write_it_if("false");
  EXPECT_THAT(fault(conversation({"u1", "a2"}) + conversation({"sS", "u1", "a2"})),
              HasSubstr("c.jsonl:2: message 1: the chat template leaves out this system message"));
  write_it_if("loop.first");
  EXPECT_THAT(fault(conversation({"sS", "u1", "a2", "sT", "u3", "a4"})),
              HasSubstr("message 4: the chat template leaves out this system message"));
}

TEST_F(SystemMessagesInTraining, NeedNotBeWrittenIfTheyAreBlankOrOnlyASwitch) {
  write_it_if("false");
  EXPECT_THAT(trained_on({"s ", "u1", "a2"}), ElementsAre("^u:1$^a:<2$>"));
  write_it_if("loop.first");
  EXPECT_THAT(trained_on({"s/quick", "u1", "a2"}), ElementsAre("^u:+1$^a:<2$>"));
}

}  // namespace
}  // namespace troupe::test
