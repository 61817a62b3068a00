#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

/// A tiny model learns two answers by heart, and to repeat its last one when it is asked "?".
class Chatting : public JobTest {
 protected:
  using Json = nlohmann::json;

  static constexpr std::string_view markup = "<b>\x1b";

  Chatting() {
    std::string conversations;
    for (const auto& [question, answer] : {std::pair<std::string, std::string_view>{"a", "xyz"}, {"b", markup}}) {
      Json messages;
      for (const std::string& message : {question, std::string("?")}) {
        messages.push_back({{"role", "user"}, {"content", message}});
        messages.push_back({{"role", "assistant"}, {"content", answer}});
      }
      conversations += Json{{"messages", messages}}.dump() + "\n";
    }
    write_file(folder_ / "train.jsonl", conversations);
    write_file(folder_ / "valid.jsonl", R"({"prompt": "c", "completion": "xyz"})");
    write_file(folder_ / "template.jinja",
               "{% for m in messages %}{{ m.role[0] | upper }}{{ m.content }}{{ eos_token }}{% endfor %}"
               "{% if add_generation_prompt %}A{% endif %}");
    job_ = {{"model.kind", "'llama'"},       {"model.layers", "1"},    {"model.width", "32"},
            {"model.context", "40"},         {"data.kind", "'chat'"},  {"data.path", "'train.jsonl'"},
            {"data.valid", "'valid.jsonl'"}, {"data.pack", "false"},   {"data.template", "'template.jinja'"},
            {"train.steps", "200"},          {"train.batch", "2"},     {"train.micro_batch", "1"},
            {"train.exact", "true"},         {"optimizer.lr", "0.01"}, {"eval.every", "100"},
            {"cluster.dead_after", "'5min'"}};
  }

  /// `troupe chat` with this standard input.
  Process& chat(const std::string& model, std::string_view input, const Words& flags = {}) {
    write_file(folder_ / "input", input);
    const Words shell{"sh", "-c", R"(exec "$@" < "$0")", folder_ / "input"};
    return start(shell + Words{program_folder() / "troupe", "chat", model} + flags);
  }

  static std::string output_of(Process& process) {
    EXPECT_EQ(process.wait(), exit_finished);
    return process.output();
  }

  static std::vector<Json> records_in(const std::string& text) {
    std::vector<Json> records;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) records.push_back(Json::parse(line));
    return records;
  }

  /// One field of each line that a command prints with --json.
  static Json each(const char* field, Process& process) {
    Json values = Json::array();
    for (const Json& record : records_in(output_of(process))) values.push_back(record.at(field));
    return values;
  }
};

TEST_F(Chatting, RemembersTheConversationUntilTheContextIsFull) {
  const std::string run = trained(1).path;
  EXPECT_EQ(output_of(chat(run, "a\n?\n")), "xyz\nxyz\n");
  EXPECT_EQ(output_of(chat(run, "\uFEFFb\r\n\r\n?")), fmt::format("{0}\n{0}\n", markup));

  // A turn takes 3 tokens for the user and 5 for the assistant, of which the first belongs to the prompt.
  EXPECT_EQ(each("prompt_tokens", chat(run, "a\n?\na\n", {"--json", "--context", "20"})), Json({4, 12, 4}));
  const Words with_system{"--json", "--context", "12", "--system", "s", "--tokens", "3", "--ignore-stop"};
  EXPECT_EQ(each("prompt_tokens", chat(run, "a\na\n", with_system)), Json({7, 7}));

  expect_exit(chat(run, "a\n" + std::string(40, 'a')), exit_bad_input, {"xyz\n", "standard input:2", "no room"});
  expect_exit(chat(run, "\xE9\n"), exit_bad_input, {"standard input:1", "not UTF-8"});
  expect_exit(chat(run, "a\n", {"--context", "41"}), exit_bad_input, {"--context"});
}

TEST_F(Chatting, AnswersAlikeFromARunItsCheckpointAndItsCopies) {
  const RunFolder run = trained(1);
  for (const std::string command : {"export", "quantize"}) {
    ASSERT_EQ(troupe({command, run.path, "--to", folder_ / command}).wait(), exit_finished);
  }
  for (const auto& model : {run.path / "checkpoints/step-200", folder_ / "export", folder_ / "quantize"}) {
    EXPECT_EQ(output_of(chat(model, "a\n?\n")), "xyz\nxyz\n") << model;
  }

  job_.erase("data.template");
  job_["model.from"] = fmt::format("'{}'", (folder_ / "export").string());
  job_["lora.rank"] = "4";
  write_file(folder_ / "train.jsonl", R"({"prompt": "a", "completion": "zyx"})");
  const RunFolder tuned = trained(1);
  ASSERT_EQ(troupe({"export", tuned.path, "--to", folder_ / "peft", "--format", "peft"}).wait(), exit_finished);
  for (const auto& model : {tuned.path, tuned.path / "checkpoints/step-200", folder_ / "peft"}) {
    EXPECT_EQ(output_of(chat(model, "a\n")), "zyx\n") << model;
  }

  expect_exit(chat(folder_ / "none", ""), exit_bad_input, {"there is no folder"});
  expect_exit(chat(folder_, ""), exit_bad_input, {"is not a run folder"});
  expect_exit(chat(folder_ / "export", "", {"--best"}), exit_bad_input, {"--best"});
}

TEST_F(Chatting, GeneratesForEachPromptOfABatchInOrder) {
  const Words generate{"generate", trained(1).path, "--chat"};
  EXPECT_EQ(output_of(troupe(generate + Words{"--prompt", "a", "--prompt", "b"})), fmt::format("xyz\n\n{}\n", markup));

  write_file(folder_ / "prompts.txt", "a\r\nb\r\n\r\na longer one\r\nb\r\na");
  const Words from_file = generate + Words{"--prompts", folder_ / "prompts.txt", "--json", "--temperature", "0"};
  const Json texts = each("text", troupe(from_file + Words{"--batch", "2"}));
  EXPECT_EQ(texts, Json({"xyz", markup, texts.at(2), markup, "xyz"}));
  EXPECT_EQ(each("text", troupe(from_file + Words{"--batch", "1"})), texts);

  write_file(folder_ / "prompts.jsonl", "{\"prompt\": \"a\"}\n{\"text\": \"b\"}\n");
  expect_exit(troupe(generate + Words{"--prompts", folder_ / "prompts.jsonl"}), exit_bad_input, {"prompts.jsonl:2"});

  const Words one = generate + Words{"--prompt", "a", "--json", "--tokens", "4"};
  const Json stopped = Json::parse(output_of(troupe(one)));
  EXPECT_EQ(stopped.at("tokens"), Json({'x', 'y', 'z'}));
  EXPECT_EQ(stopped.at("finish_reason"), "stop");
  const Json unstopped = Json::parse(output_of(troupe(one + Words{"--ignore-stop"})));
  EXPECT_EQ(unstopped.at("tokens"), Json({'x', 'y', 'z', 4}));
  EXPECT_EQ(unstopped.at("finish_reason"), "length");

  expect_exit(troupe(generate), exit_bad_input, {"--prompt"});
  expect_exit(troupe(one + Words{"--top-p", "0"}), exit_bad_input, {"--top-p"});
}

TEST_F(Chatting, TakesTheModelsOwnSettingsUnlessFlagsOverrideThem) {
  const auto model = folder_ / "export";
  ASSERT_EQ(troupe({"export", trained(1).path, "--to", model}).wait(), exit_finished);
  const auto answer = [&](std::string_view settings, const Words& flags = {}) {
    write_file(model / "generation_config.json", settings);
    return output_of(troupe(Words{"generate", model, "--chat", "--prompt", "a", "--tokens", "9"} + flags));
  };
  EXPECT_EQ(answer(R"({"temperature": 100})"), "xyz\n");
  EXPECT_NE(answer(R"({"temperature": 100})", {"--top-k", "200"}), "xyz\n");
  EXPECT_NE(answer(R"({"do_sample": true, "temperature": 100})"), "xyz\n");
  EXPECT_EQ(answer(R"({"do_sample": true, "temperature": 100})", {"--temperature", "0"}), "xyz\n");
  EXPECT_EQ(answer(R"({"do_sample": true, "temperature": 100, "top_k": 1})"), "xyz\n");
  EXPECT_EQ(answer(R"({"eos_token_id": [0, 122]})"), "xy\n");

  write_file(model / "generation_config.json", R"({"top_p": "high"})");
  expect_exit(chat(model, "a\n"), exit_bad_input, {"generation_config.json: top_p"});
}

class Prompting : public Chatting {
 protected:
  Prompting() { job_["eval.prompts"] = "['a', 'b']"; }

  /// Those of each evaluation; null where it has none.
  static Json answers_in(const RunFolder& run) {
    Json all = Json::array();
    for (const Json& event : records_in(read_file(run.path / "log.jsonl"))) {
      if (event.at("event") == "eval") all.push_back(event.value("answers", Json()));
    }
    return all;
  }

  const Json learnt_{{{"prompt", "a"}, {"answer", "xyz"}}, {{"prompt", "b"}, {"answer", markup}}};
};

TEST_F(Prompting, ShowsAnswersAsTextAndChangesNoByteOfTraining) {
  expect_exit(train(run_, 1), exit_finished, {R"("a" -> "xyz")", R"("b" -> "<b>\x1b")"});
  EXPECT_EQ(answers_in(run_).size(), 2);
  EXPECT_EQ(answers_in(run_).back(), learnt_);
  EXPECT_THAT(read_file(run_.path / "report.html"), testing::HasSubstr(R"([200,"b","\u003cb>\u001b"])"));

  job_.erase("eval.prompts");
  expect_undisturbed();
  EXPECT_THAT(read_file(trained(1).path / "job.toml"), testing::Not(testing::HasSubstr("prompt")));

  job_["train.steps"] = "201";
  job_["eval.prompts"] = "'a'";
  job_["eval.prompt_tokens"] = "2";
  expect_exit(train(run_, 1), exit_finished, {R"("a" -> "xy")"});
}

TEST_F(Prompting, ContinuesRunningTextAsGenerateDoes) {
  std::string text;
  for (int i = 0; i < 2000; ++i) text += "abcdefg"[i * i % 7];
  write_file(folder_ / "text", text);
  for (const char* const key : {"data.pack", "data.template"}) job_.erase(key);
  const Words prompts{text.substr(0, 150), "ab"};  // The first is read in several pieces.
  for (const auto& [key, value] : std::map<std::string, std::string>{{"data.kind", "'text'"},
                                                                     {"data.path", "'text'"},
                                                                     {"data.valid", "0.2"},
                                                                     {"model.context", "160"},
                                                                     {"train.steps", "40"},
                                                                     {"eval.prompt_tokens", "10"}}) {
    job_[key] = value;
  }
  job_["eval.prompts"] = Json(prompts).dump();
  const RunFolder run = trained(1);
  const Json answers = answers_in(run).back();
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const Words generate{"generate", run.path, "--prompt", prompts[i], "--tokens", "10", "--temperature", "0"};
    EXPECT_EQ(output_of(troupe(generate)), prompts[i] + answers.at(i).at("answer").get<std::string>() + "\n");
  }
}

TEST_F(Prompting, AnswersWhereAWorkerHasAllWeightsAndElseSaysSoOnce) {
  job_["train.strategy"] = "'sharded'";
  EXPECT_EQ(answers_in(trained(2)).back(), learnt_);

  job_["train.strategy"] = "'fully_sharded'";
  job_["train.steps"] = "2";
  job_["eval.every"] = "1";
  const std::string output = output_of(train(run_, 2));
  EXPECT_THAT(output, testing::HasSubstr("eval.prompts are left out"));
  EXPECT_EQ(output.find("eval.prompts are left out"), output.rfind("eval.prompts are left out"));
  EXPECT_EQ(answers_in(run_), Json({nullptr, nullptr}));
}

TEST_F(Prompting, LosesNoAnswerWithTheWorkerThatMakesThem) {
  job_["train.steps"] = "1000000";
  job_["eval.every"] = "1";  // So most of the time goes into answers.
  Process& job = train(run_, 2);
  for (const int worker : {0, 1}) kill(await_training(job, 2).at(worker), SIGKILL);
  await_training(job, 2);
  finish_and_expect_undisturbed(job);
  EXPECT_EQ(answers_in(run_), answers_in(trained(1)));
  EXPECT_THAT(answers_in(run_).get<std::vector<Json>>(), testing::Each(testing::SizeIs(2)));
}

TEST_F(Prompting, RefusesPromptsThatItCannotAnswer) {
  const auto expect_refusal = [&](const std::string& setting, const std::string& words) {
    expect_exit(train(run_, 1, {"--set", setting}), exit_bad_input, {"eval.prompt", words});
  };
  expect_refusal("eval.prompts=" + Json(Words(17, "a")).dump(), "at most 16");
  expect_refusal("eval.prompts=" + Json(Words{"a", std::string(37, 'a')}).dump(), "number 2 takes 40 tokens");
  expect_refusal("eval.prompt_tokens=0", "from 1 to 1024");
  job_.erase("data.valid");
  expect_refusal("seed=0", "data.valid");
}

}  // namespace
}  // namespace troupe::test
