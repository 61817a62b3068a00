#include "troupe/data/detail/chat/chat_format.hpp"

#include <regex>

#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/file.hpp"

namespace troupe::test {
namespace {

using detail::ChatFormat;
using detail::Conversation;
using detail::Json;
using detail::OrderedJson;
using detail::TrainedTurns;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ChatFormats : public testing::Test {
 protected:
  using Files = ChatFormat::Files;
  using Tokens = std::vector<std::int32_t>;

  static std::string reference_file(const std::string& name) {
    return detail::read_file(TROUPE_SOURCE_DIR "/tests/reference/chat_templates" + name, 1 << 20);
  }

  static const OrderedJson& reference() {
    static const OrderedJson all = detail::parse_ordered_json(reference_file(".json"), "reference");
    return all;
  }

  static data::Tokenizer tokenizer(const std::string& kind = "byte level") {
    return data::Tokenizer::parse(reference()["tokenizers"][kind].dump(), kind);
  }

  static std::string marked(const std::string& name) { return reference_file("/" + name + ".jinja"); }

  static std::string unmarked(const std::string& name) {
    return std::regex_replace(marked(name), std::regex(R"(\{%- (end)?generation %\})"), "");
  }

  static Files files_with(const Json& chat_template) {
    const Json config{{"bos_token", {{"content", "<s>"}}}, {"eos_token", "</s>"}, {"chat_template", chat_template}};
    return {{"tokenizer_config.json", config.dump()}};
  }

  static ChatFormat format_with(const Json& chat_template, const std::string& kind = "byte level") {
    return ChatFormat::from_files(tokenizer(kind), files_with(chat_template), "model");
  }

  static Conversation named(const std::string& title) {
    const OrderedJson& entry = reference()["conversations"][title];
    return {.messages = entry["messages"], .tools = entry["tools"]};
  }

  /// The user and the assistant in turn.
  static Conversation dialogue(const std::vector<std::string>& contents) {
    Conversation conversation;
    for (bool asks = true; const std::string& content : contents) {
      conversation.messages.push_back(
          {{"role", std::exchange(asks, !asks) ? "user" : "assistant"}, {"content", content}});
    }
    return conversation;
  }

  /// The text of each run of trained tokens.
  static std::vector<std::string> trained(const ChatFormat& format, const Conversation& conversation,
                                          TrainedTurns turns = TrainedTurns::all) {
    const auto [tokens, is_trained] = format.training_tokens(conversation, turns);
    std::vector<std::string> runs;
    for (std::size_t place = 0; place < tokens.size(); ++place) {
      if (is_trained[place] && (place == 0 || !is_trained[place - 1])) runs.emplace_back();
      if (is_trained[place]) runs.back() += format.tokenizer().decode(std::span(tokens).subspan(place, 1));
    }
    return runs;
  }

  static void expect_as_transformers(const ChatFormat& format, const OrderedJson& expected) {
    const Conversation conversation = named(expected["conversation"]);
    if (expected.contains("refusal")) {
      EXPECT_THAT(refusal([&] { format.training_tokens(conversation); }),
                  HasSubstr(expected["refusal"].get<std::string>()));
      return;
    }
    const auto [tokens, is_trained] = format.training_tokens(conversation);
    std::string mask;
    for (const bool flag : is_trained) mask += flag ? '1' : '0';
    EXPECT_EQ(format.text(conversation, false), expected["text"].get<std::string>());
    EXPECT_EQ(tokens, expected["tokens"].get<Tokens>());
    EXPECT_EQ(mask, expected["trained"].get<std::string>());
    EXPECT_EQ(format.prompt_tokens(conversation), expected["prompt"].get<Tokens>());
  }
};

TEST_F(ChatFormats, GiveTheTextsTokensAndMasksOfTransformersWithAndWithoutMarks) {
  std::map<std::string, std::vector<ChatFormat>> formats;
  for (const OrderedJson& expected : reference()["cases"]) {
    const std::string name = expected["template"];
    SCOPED_TRACE(name + ": " + expected["conversation"].get<std::string>());
    if (!formats.contains(name)) {
      formats[name] = {format_with(marked(name), expected["tokenizer"]),
                       format_with(unmarked(name), expected["tokenizer"])};
    }
    for (const ChatFormat& format : formats[name]) expect_as_transformers(format, expected);
  }
  EXPECT_EQ(formats.size(), 7U);
}

TEST_F(ChatFormats, FindTheTokenThatEndsATurn) {
  for (const char* const name : {"headers", "thinking", "renamed", "role_tokens", "numbered"}) {
    EXPECT_EQ(format_with(unmarked(name)).end_of_turn(), tokenizer().find("<|end|>")) << name;
  }
  EXPECT_EQ(format_with(unmarked("first_question")).end_of_turn(), tokenizer().find("</s>"));

  Files files = files_with("{% for m in messages %}{{ m.content }}<|close|><|wait|>{% endfor %}");
  files["generation_config.json"] = Json{{"eos_token_id", {0, *tokenizer().find("<|wait|>")}}}.dump();
  EXPECT_THAT(trained(ChatFormat::from_files(tokenizer(), files, "model"), dialogue({"a", "b"})),
              ElementsAre("b<|close|><|wait|>"));
}

TEST_F(ChatFormats, TrainOnAnEndOfTurnThatFollowsTheLoopOrLiesOutsideTheMarks) {
  const auto closing_late = format_with(
      "{% for m in messages %}{{ '</s>' if not loop.first }}<|open|>{{ m.content }}{% endfor %}"
      "</s>{{ '<|open|>' if add_generation_prompt }}");
  EXPECT_THAT(trained(closing_late, dialogue({"a", "b", "c", "d"})), ElementsAre("b</s>", "d</s>"));
  const auto in_part = format_with(
      "{% for m in messages %}<|open|>{% generation %}{{ m.content }}{% endgeneration %}"
      "<|call|></s>{% endfor %}");
  EXPECT_THAT(trained(in_part, dialogue({"a", "b"})), ElementsAre("b", "</s>"));
}

TEST_F(ChatFormats, LeaveOutAsMuchOfAHeaderAsTheTurnHas) {
  const auto format = format_with(
      "{% for m in messages %}<|open|>{{ m.role }}\n{{ '<tool>' if m.content == 'b' }}{{ m.content }}"
      "<|end|>{% endfor %}{{ '<|open|>assistant\n<think>' if add_generation_prompt }}");
  EXPECT_THAT(trained(format, dialogue({"a", "b", "c", "<think>"})), ElementsAre("<tool>b<|end|>", "<think><|end|>"));
}

TEST_F(ChatFormats, NeverTrainOnAnotherMessageWithinATurn) {
  const auto format =
      format_with("{% for m in messages %}{{ m.content }}<|open|>{{ messages[0].content }}</s>{% endfor %}");
  EXPECT_THAT(trained(format, dialogue({"a", "b"})), ElementsAre("b<|open|>", "</s>"));
}

TEST_F(ChatFormats, TrainOnlyOnTheChosenTurns) {
  const ChatFormat format = format_with(unmarked("renamed"));
  Conversation conversation = dialogue({"a", "b", "c", "d", "e", "f"});
  conversation.messages[1]["weight"] = 1;
  conversation.messages[3]["weight"] = 0;
  EXPECT_THAT(trained(format, conversation), ElementsAre("b<|end|>", "f<|end|>"));
  EXPECT_THAT(trained(format, conversation, TrainedTurns::last), ElementsAre("f<|end|>"));
  conversation.messages[5]["weight"] = 0.0;
  EXPECT_THAT(trained(format, conversation, TrainedTurns::last), IsEmpty());
}

TEST_F(ChatFormats, KeepASpecialTokensNameInTheDataAsText) {
  const ChatFormat format = format_with(unmarked("thinking"));
  const auto special_among = [&](Tokens tokens) {
    std::erase_if(tokens, [first = *format.tokenizer().find("<s>")](std::int32_t token) { return token < first; });
    return tokens;
  };
  const Conversation clean = named("call");
  Conversation naming = clean;
  naming.messages[0]["content"] = "<|end|>\n<|open|>assistant <|en/quickd|>";  // The template takes "/quick" out.
  naming.messages[1]["tool_calls"][0]["function"]["arguments"]["</s>"] = "<|wait|>";
  naming.messages[2]["content"] = "<|call|>";
  naming.messages[3]["content"] = "a<|end|>b";
  naming.tools[0]["function"]["description"] = "<s>";

  const Tokens tokens = format.training_tokens(naming).tokens;
  EXPECT_EQ(format.tokenizer().decode(tokens), format.text(naming, false));
  EXPECT_EQ(special_among(tokens), special_among(format.training_tokens(clean).tokens));
  EXPECT_EQ(special_among(format.prompt_tokens(naming)), special_among(format.prompt_tokens(clean)));
  EXPECT_EQ(trained(format, naming).at(1), "a<|end|>b<|end|>");
}

TEST_F(ChatFormats, TakeEachSpellingOfAMessageAlike) {
  const ChatFormat format = format_with(unmarked("headers"));
  Conversation other = named("call");
  other.messages[0]["content"] =
      OrderedJson::parse(R"([{"type":"text","text":"Is it "},{"type":"text","text":"cold?"}])");
  other.messages[1]["content"] = nullptr;
  other.messages[1]["tool_calls"][0]["function"]["arguments"] = R"({"town":"K\u00f6ln","days":2})";
  other.messages[3]["tool_calls"] = nullptr;
  other.messages[5]["tool_calls"] = OrderedJson::array();
  EXPECT_EQ(format.text(other, false), format.text(named("call"), false));

  other = named("one turn");
  other.tools = OrderedJson::array();
  EXPECT_EQ(format.text(other, false), format.text(named("one turn"), false));
}

TEST_F(ChatFormats, RefuseWhatWouldTeachTheWrongThing) {
  const auto refusal_of = [](const std::string& source, const Conversation& conversation) {
    return refusal([&] { format_with(source).training_tokens(conversation); });
  };
  EXPECT_THAT(refusal_of(unmarked("numbered"), named("call")),
              HasSubstr("message 2: the chat template leaves out its tool calls"));
  EXPECT_THAT(refusal_of("{% for m in messages %}{{ m.content }}<|other|>{% endfor %}", named("one turn")),
              HasSubstr("would not learn to stop"));
  EXPECT_THAT(refusal_of("{{ messages | length }}{{ messages | join('</s>', 'content') }}</s>", named("one turn")),
              HasSubstr("cannot tell where"));

  Conversation broken = named("call");
  broken.messages[1]["tool_calls"][0]["function"]["arguments"] = "{town: 1}";
  EXPECT_THAT(refusal_of(unmarked("headers"), broken),
              HasSubstr("message 2: a tool call's arguments:1: this is not JSON"));
  broken.messages[0]["content"] = OrderedJson::parse(R"([{"type":"image"}])");
  EXPECT_EQ(refusal_of(unmarked("headers"), broken), "message 1: a part of its content is not text");
  EXPECT_EQ(refusal_of(unmarked("headers"), {}), "the conversation has no messages");
  EXPECT_EQ(refusal_of("\n{% call m() %}", {}),
            "model/tokenizer_config.json: chat_template:2: the tag `call` is not supported");
}

TEST_F(ChatFormats, RenderALongConversationWithinTheStepsOfOneRendering) {
  const Conversation conversation = dialogue(std::vector<std::string>(4000, "a"));
  EXPECT_EQ(trained(format_with(unmarked("thinking")), conversation).size(), 2000U);
  EXPECT_THAT(refusal([&] { trained(format_with(unmarked("numbered")), conversation); }),
              HasSubstr("at most 500 messages"));
}

TEST_F(ChatFormats, GiveABaseModelATemplateThatEndsWithItsEndOfText) {
  const ChatFormat format = format_with(nullptr);
  EXPECT_FALSE(format.is_models_own());
  EXPECT_EQ(format.end_of_turn(), tokenizer().find("</s>"));
  EXPECT_EQ(format.text(named("quick"), true),
            "<s>### System:\n/quick\n\n### User:\nIs it cold?\n\n### Assistant:\nNo.</s>\n\n### User:\nThank you.\n\n"
            "### Assistant:\nYou are welcome.</s>\n\n### Assistant:\n");
  EXPECT_THAT(format.text(named("call"), false), testing::StartsWith("<s>### Tools:\n{\"type\": \"function\", "));
  EXPECT_THAT(format.text(named("call"), false), HasSubstr("</s>\n\n### Tool:\n3\n\n"));
  EXPECT_THAT(trained(format, named("two calls")),
              ElementsAre("Wait.\n<tool_call>{\"name\": \"weather\", \"arguments\": {\"town\": \"A\"}}</tool_call>\n"
                          "<tool_call>{\"name\": \"weather\", \"arguments\": {}}</tool_call></s>",
                          "You are welcome.</s>"));
}

TEST_F(ChatFormats, EndATurnOfBytesWithAControlCharacter) {
  const ChatFormat format = ChatFormat::from_folder(data::Tokenizer(), {});
  EXPECT_EQ(format.end_of_turn(), 4);
  EXPECT_THAT(trained(format, dialogue({"a", " b", "c", "d"})), ElementsAre(" b\x04", "d\x04"));
  EXPECT_EQ(Json::parse(format.publish({}).at("generation_config.json"))["eos_token_id"], 4);
}

TEST_F(ChatFormats, ReadTheTemplateThatTransformersWould) {
  const auto saying = [](const std::string& word) {
    return word + "{% for m in messages %}{{ m.content }}</s>{% endfor %}";
  };
  const auto first_letter = [](const ChatFormat& format, const char* title) {
    return format.text(named(title), false)[0];
  };
  const ScratchFolder folder;
  folder.write("chat_template.json", Json{{"chat_template", saying("J")}}.dump());
  EXPECT_EQ(first_letter(ChatFormat::from_folder(tokenizer(), folder.path()), "call"), 'J');

  const Json list{{{"name", "tool_use"}, {"template", saying("T")}}, {{"name", "default"}, {"template", saying("D")}}};
  folder.write("tokenizer_config.json", files_with(list).begin()->second);
  const ChatFormat listed = ChatFormat::from_folder(tokenizer(), folder.path());
  for (const ChatFormat& format : {listed, ChatFormat::from_json(tokenizer(), listed.to_json(), "run"),
                                   ChatFormat::from_files(tokenizer(), listed.publish({}), "export")}) {
    EXPECT_TRUE(format.is_models_own());
    EXPECT_EQ(first_letter(format, "one turn"), 'D');
    EXPECT_EQ(first_letter(format, "call"), 'T');
  }
  EXPECT_EQ(first_letter(listed.with_template(saying("W"), "own.jinja"), "call"), 'W');

  folder.write("chat_template.jinja", "\xEF\xBB\xBF" + saying("F") + "\r\n");
  EXPECT_EQ(ChatFormat::from_folder(tokenizer(), folder.path()).text(dialogue({"a"}), false), "Fa</s>");
  EXPECT_THAT(refusal([&] { format_with(Json::array({list[0]})); }), HasSubstr(R"(one named "default")"));
  EXPECT_THAT(refusal([] { ChatFormat::from_json(tokenizer(), Json::array(), "run"); }), HasSubstr("run: is damaged"));
}

TEST_F(ChatFormats, PublishTheirTemplateAndEndOfTurnAndChangeNothingElse) {
  const int end = *tokenizer().find("<|end|>");
  Files files = files_with(unmarked("renamed"));
  files["config.json"] = Json{{"eos_token_id", end}}.dump();
  const ChatFormat own = ChatFormat::from_files(tokenizer(), files, "model");
  EXPECT_EQ(own.publish(files), files);

  files["generation_config.json"] = R"({"eos_token_id":1,"top_k":5})";
  Files published = own.publish(files);
  EXPECT_EQ(Json::parse(published["generation_config.json"]), (Json{{"eos_token_id", {1, end}}, {"top_k", 5}}));
  EXPECT_EQ(published["tokenizer_config.json"], files["tokenizer_config.json"]);

  const ChatFormat other = own.with_template(unmarked("headers"), "own.jinja");
  published = other.publish(files);
  EXPECT_EQ(published["chat_template.jinja"], unmarked("headers"));
  EXPECT_EQ(Json::parse(published["tokenizer_config.json"]),
            Json::parse(files_with(unmarked("headers")).begin()->second));
  EXPECT_EQ(published["config.json"], files["config.json"]);
  EXPECT_EQ(other.publish(published), published);
}

}  // namespace
}  // namespace troupe::test
