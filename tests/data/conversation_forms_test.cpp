// The forms and files in which conversations and preferences are saved.

#include <zlib.h>

#include "tests/data/conversation_fixture.hpp"

namespace troupe::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

using ConversationForms = ConversationFiles;

TEST_F(ConversationForms, EachFormGivesTheSameTokens) {
  for (const std::string line :
       {R"({"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "q\n\nx"},)"
        R"( {"role": "assistant", "content": "42", "tool_calls": null}], "id": 7})",
        R"({"messages": [{"role": "developer", "content": "s"}, {"role": " User", "content": [{"type": "text",)"
        R"( "text": "q\n"}, {"type": "text", "text": "\nx"}]}, {"role": "assistant", "content": "42"}]})",
        R"({"system": "s", "conversations": [{"from": "human", "value": "q\n\nx"}, {"from": "gpt", "value": "42"}]})",
        R"({"system": "s", "Instruction": "q", "input ": "x", "output": 42, "text": "ignored"})",
        R"({"system": "s", "prompt": "q\n\nx", "completion": "42"})",
        R"({"prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "q\n\nx"}],)"
        R"( "completion": [{"role": "assistant", "content": "42"}]})"}) {
    EXPECT_THAT(spelt(read(line)), ElementsAre("^s:s$^u:q\n\nx$^a:<42$>")) << line;
  }
}

TEST_F(ConversationForms, EachKindOfFileGivesTheSameTokens) {
  const Lines expected{"^u:caf\u00E9, \"q\"$^a:<a\nb$>", "^u:Total$^a:<7$>"};
  const std::string first = R"({"prompt": "café, \"q\"", "completion": "a\nb"})";
  const std::string second = R"({"prompt": "Total", "completion": "7"})";
  EXPECT_EQ(spelt(read("\xEF\xBB\xBF" + first + "\r\n\r\n" + second, "", "c.txt")), expected);
  EXPECT_EQ(spelt(read("[\n" + first + ",\n" + second + "\n]", "", "c.json")), expected);
  EXPECT_EQ(spelt(read("id;Completion;Prompt\r\n1;\"a\r\nb\";\"caf\xE9, \"\"q\"\"\"\r\n2;7;Total\r\n", "", "c.csv")),
            expected);

  folder.write("all/README.md", "About these");
  folder.write("all/2.csv",
               "messages\n\"[{\"\"role\"\": \"\"user\"\", \"\"content\"\": \"\"Total\"\"},"
               " {\"\"role\"\": \"\"assistant\"\", \"\"content\"\": \"\"7\"\"}]\"\n");
  gzFile packed = gzopen((folder.path() / "all/1.jsonl.gz").c_str(), "wb");
  gzputs(packed, first.c_str());
  gzclose(packed);
  EXPECT_EQ(spelt(read_job(job("all", ""))), expected);
}

TEST_F(ConversationForms, EveryAnswerIsTrainedUnlessItIsPartOfThePromptOrWeighsNothing) {
  const std::string begin = R"([{"role": "user", "content": "1"}, {"role": "assistant", "content": "2")";
  const std::string ask = R"(}, {"role": "user", "content": "3"})";
  const std::string end = R"(, {"role": "assistant", "content": "4"}]})";
  EXPECT_THAT(spelt(read(R"({"messages": )" + begin + ask + end)), ElementsAre("^u:1$^a:<2$>^u:3$^a:<4$>"));
  EXPECT_THAT(spelt(read(R"({"history": [["1", "2"]], "instruction": "3", "input": "", "output": "4"})")),
              ElementsAre("^u:1$^a:<2$>^u:3$^a:<4$>"));
  EXPECT_THAT(spelt(read(R"({"messages": )" + begin + R"(, "weight": 0)" + ask + end)),
              ElementsAre("^u:1$^a:2$^u:3$^a:<4$>"));
  EXPECT_THAT(spelt(read(R"({"prompt": )" + begin + ask + R"(], "completion": "4"})")),
              ElementsAre("^u:1$^a:2$^u:3$^a:<4$>"));
}

TEST_F(ConversationForms, ToolsKeepTheOrderOfTheirKeysAndArgumentsBecomeObjects) {
  const Lines expected{R"(^[{"type": "function", "function": {"name": "f"}}]$^u:q$)"
                       R"(^a:<{"name": "f", "arguments": {"z": 1, "a": 2}}$>^t:r$^a:<done$>)"};
  EXPECT_EQ(spelt(read(R"({"tools": [{"type": "function", "function": {"name": "f"}}], "messages": [)"
                       R"({"role": "user", "content": "q"}, {"role": "assistant", "content": null, "tool_calls": )"
                       R"([{"function": {"name": "f", "arguments": "{\"z\":1,\"a\":2}"}}]}, )"
                       R"({"role": "tool", "content": "r"}, {"role": "assistant", "content": "done"}]})")),
            expected);
  EXPECT_EQ(spelt(read(R"({"tools": "[{\"name\": \"f\"}]", "conversations": [{"from": "human", "value": "q"}, )"
                       R"({"from": "function_call", "value": "{\"name\":\"f\",\"arguments\":{\"z\":1,\"a\":2}}"}, )"
                       R"({"from": "observation", "value": "r"}, {"from": "gpt", "value": "done"}]})")),
            expected);
}

TEST_F(ConversationForms, EachFormOfAPairTrainsOnlyItsLastAnswers) {
  const std::string prompt = R"([{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"},)"
                             R"( {"role": "user", "content": "3"})";
  const std::string good = R"({"role": "assistant", "content": "good"})";
  const std::string bad = R"({"role": "assistant", "content": "bad"})";
  for (const char* const form : {R"({{"prompt": {0}], "chosen": [{1}], "rejected": [{2}]}})",
                                 R"({{"prompt": {0}], "chosen": "good", "rejected": "bad"}})",
                                 R"({{"conversations": {0}], "chosen": {1}, "rejected": {2}}})",
                                 R"({{"chosen": {0}, {1}], "rejected": {0}, {2}]}})",
                                 R"({{"prompt": "1", "chosen": {0}, {1}], "rejected": {0}, {2}]}})",
                                 R"({{"prompt": {0}], "chosen": {0}, {1}], "rejected": {0}, {2}]}})"}) {
    EXPECT_THAT(spelt(read(fmt::format(fmt::runtime(form), prompt, good, bad), pairs)),
                ElementsAre("^u:1$^a:2$^u:3$^a:<good$>", "^u:1$^a:2$^u:3$^a:<bad$>"))
        << form;
  }
  EXPECT_THAT(spelt(read("prompt,chosen,rejected\nq,[1],no\n", pairs, "c.csv")),
              ElementsAre("^u:q$^a:<[1]$>", "^u:q$^a:<no$>"));
}

TEST_F(ConversationForms, OneMessageTellsAllFaultsWithTheirLines) {
  const std::string said = fault(exchange("q", "a") + R"({"messages": [{"role": "bot", "content": "a"}]})" + "\n\n" +
                                 R"({"prompt": "q", "comple)" + "\n" + exchange("taboo", "a") +
                                 R"({"question": "q", "answer": "a"})" + "\n" + exchange("taboo", "b"));
  EXPECT_THAT(said, AllOf(HasSubstr(R"(c.jsonl:2: a message has the role "bot", expected "system", "user")"),
                          HasSubstr("c.jsonl:4: this is not JSON"),
                          testing::ContainsRegex("c.jsonl:5: .*Not that word"), HasSubstr("likewise: line 7"),
                          HasSubstr(R"(c.jsonl:6: has the fields ["question", "answer"], expected "messages")")));
  EXPECT_THAT(fault("[\n" + exchange("q", "a") + ",\n{\"prompt\":\n 1x}]", "", "c.json"), HasSubstr("c.json:4: "));
}

TEST_F(ConversationForms, WhatIsNoConversationIsRefusedWithItsCause) {
  EXPECT_THAT(fault(R"({"instruction": "q", "output": null})"), HasSubstr(R"(expected also "output")"));
  EXPECT_THAT(fault(R"({"text": "a"})"), HasSubstr(R"(data.kind = "text")"));
  EXPECT_THAT(fault(R"({"prompt": "q", "chosen": "a", "rejected": "b"})"), HasSubstr(R"(data.kind = "preferences")"));
  EXPECT_THAT(fault(R"({"messages": [{"role": "user"}]})"), HasSubstr(R"(role "user" has no "content")"));
  EXPECT_THAT(fault(R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})"),
              HasSubstr("is not text"));
  EXPECT_THAT(fault("messages\n\"[{'role': 'user', 'content': 'q'}]\"\n", "", "c.csv"),
              AllOf(HasSubstr("c.csv:2: "), HasSubstr("Python")));
  EXPECT_THAT(fault("a,b\n1,2\n", "", "c.csv"), HasSubstr("c.csv: is neither JSON nor a table with columns"));
  EXPECT_THAT(fault(""), HasSubstr("c.jsonl: holds no conversation"));
  EXPECT_THAT(fault(R"({"chosen": "a", "rejected": "b"})", pairs), HasSubstr(R"(expected also "prompt")"));
  EXPECT_THAT(fault(R"({"chosen": [{"role": "user", "content": "q"}], "rejected": "b"})", pairs),
              HasSubstr(R"("chosen" does not end with a message of the assistant)"));
}

TEST_F(ConversationForms, OneWithoutAnAnswerIsLeftOutAndCounted) {
  const std::string unanswered = exchange("q", " ") + R"({"messages": [{"role": "user", "content": "q"}]})";
  const data::Splits splits = read(exchange("q", "a") + unanswered);
  EXPECT_EQ(spelt(splits).size(), 1);
  EXPECT_THAT(splits.train->notes(),
              Contains("with no answer to train on, and left out: 2 conversations, the first at c.jsonl:2"));
  EXPECT_THAT(fault(unanswered), HasSubstr("c.jsonl: has nothing to train on"));
}

TEST_F(ConversationForms, TheJobMayNameAnotherTemplate) {
  folder.write("own.jinja",
               "{% for m in messages %}^{{ m.role }} {{ m.content }}${% endfor %}"
               "{% if add_generation_prompt %}^assistant {% endif %}");
  EXPECT_THAT(spelt(read(exchange("q", "a"), "template = 'own.jinja'")), ElementsAre("^user q$^assistant <a$>"));
  EXPECT_THAT(fault(exchange("q", "a"), "template = 'chatml'"), HasSubstr("expected the path of a Jinja file"));
}

}  // namespace
}  // namespace troupe::test
