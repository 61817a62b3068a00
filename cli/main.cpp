#include "troupe/train/main.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "cli/doctor.hpp"
#include "cli/plan.hpp"
#include "cli/spinning.hpp"
#include "cli/using.hpp"
#include "cluster/launch/token.hpp"
#include "cluster/launch/train.hpp"
#include "monitoring/trace.hpp"
#include "troupe/core/detail/terminal.hpp"
#include "troupe/core/error.hpp"

namespace troupe {
namespace {

using actors::Endpoint;
using actors::Outcome;

constexpr int max_count = 4096;

/// Each command reads its own part of this, and leaves the outcome.
struct Invocation {
  const TaskFactory& make_task;
  cluster::JobOptions job;
  cluster::LocalWorkers local;
  cluster::Meeting meeting;
  int min_workers = 1;
  std::filesystem::path run;
  bool json = false;
  std::string kind;
  std::filesystem::path new_job = "job.toml";
  cli::CompareOptions comparison;
  cli::ShowOptions showing;
  cli::PlanOptions planning;
  cli::EvalOptions evaluation;
  cli::PredictOptions prediction;
  cli::GenerateOptions generation;
  cli::ChatOptions chat;
  cli::ExportOptions exportation;
  cli::QuantizeOptions quantization;
  Outcome outcome;
};

CLI::Option* add_endpoint(CLI::App& command, const std::string& flag, Endpoint& endpoint, const std::string& help) {
  const auto read = [&endpoint, flag](const std::string& text) {
    try {
      endpoint = Endpoint::parse(text);
    } catch (const InputError& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
  return command.add_option_function<std::string>(flag, read, help)->type_name("HOST:PORT");
}

/// An unset variable of the shell must not pass for a path that was left out, or for the current folder.
std::string is_path(const std::string& text) { return text.empty() ? "expected a path" : ""; }

CLI::Option* add_path(CLI::App& command, const std::string& name, std::filesystem::path& path,
                      const std::string& help) {
  return command.add_option(name, path, help)->type_name("")->check(is_path);
}

void expect_port(const Endpoint& coordinator) {
  if (coordinator.port == 0) throw InputError("--join needs the port that the coordinator listens on, not 0");
}

void add_count(CLI::App& command, const std::string& flag, int& count, const std::string& help) {
  command.add_option(flag, count, help)->check(CLI::Range(1, max_count).description(""))->type_name("N");
}

CLI::Option* add_overrides(CLI::App& command, std::vector<std::string>& overrides) {
  return command.add_option("--set", overrides, "Overrides a key of the job file")
      ->allow_extra_args(false)
      ->type_name("SECTION.KEY=VALUE");
}

void add_job(CLI::App& command, cluster::JobOptions& job) {
  add_path(command, "JOB", job.file, "The job file")->required();
  add_path(command, "--out", job.out, "The run folder; a run that is there is resumed")->required()->type_name("DIR");
  add_overrides(command, job.overrides);
  CLI::Option* const from =
      add_path(command, "--from", job.from.path, "Go on from this run, or this checkpoint of a run, in a new folder")
          ->type_name("DIR");
  command.add_flag("--best", job.from.best, "From the checkpoint that checkpoint.best has kept")->needs(from);
  add_endpoint(command, "--metrics", job.metrics,
               "Where to serve the job's page and /metrics (default: a free loopback port)");
  command.add_flag_callback(
      "--trace", [&job] { job.trace = job.trace.value_or(Range()); },
      "Write a time line of the first 20 steps to trace.json, for Perfetto");
  command
      .add_option_function<std::string>(
          "--trace-steps", [&job](const std::string& text) { job.trace = monitoring::parse_traced_steps(text); },
          "The same for other steps")
      ->type_name("FIRST-LAST");
}

void add_local_workers(CLI::App& command, cluster::LocalWorkers& local) {
  command
      .add_option("--device", local.devices,
                  "cpu, cuda, or a list such as cuda:0,cuda:1 (default: every GPU, else cpu)")
      ->type_name("DEVICES");
  add_count(command, "--workers", local.workers, "How many workers (default: one for each device)");
  add_count(command, "--threads", local.threads, "Threads of each worker (default: the allowed cores, shared out)");
}

CLI::Option* add_token_file(CLI::App& command, cluster::Meeting& meeting) {
  return add_path(command, "--token-file", meeting.token_file, "A file with the secret that all members share")
      ->type_name("FILE");
}

void add_meeting(CLI::App& command, const std::string& flag, const std::string& help, cluster::Meeting& meeting) {
  add_endpoint(command, flag, meeting.coordinator, help)->required();
  add_token_file(command, meeting)->required();
}

void add_training_commands(CLI::App& app, Invocation& call) {
  const auto add_launch = [&](const std::string& name, const std::string& help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    add_job(command, call.job);
    add_local_workers(command, call.local);
    command
        .add_option("--interface", call.job.interface, "The network for Slurm's nodes, such as ib0 (default: srun's)")
        ->type_name("NAME");
    return command;
  };
  CLI::App& train = add_launch("train", "Train a job on this machine, or under srun on all of Slurm's nodes");
  train.callback([&] { call.outcome = cluster::train(call.job, call.local, call.make_task); });

  // The Python package's own `troupe` takes this command, and the next two, if they name a script.
  CLI::App& run = add_launch("run", "The same for a Python script with a troupe.Job; its own arguments follow --");
  run.get_option("JOB")->description("The script");
  run.callback([&] {
    throw InputError(call.job.file.extension() == ".py"
                         ? "only the `troupe` of the Python package runs scripts; install its wheel with pip"
                         : "`troupe run` takes a Python script; for a job file, use `troupe train`");
  });

  CLI::App& coordinator = *app.add_subcommand("coordinator", "Lead a job that agents join");
  add_job(coordinator, call.job);
  add_meeting(coordinator, "--listen", "Where agents and workers reach the coordinator", call.meeting);
  add_count(coordinator, "--min-workers", call.min_workers, "With fewer, the job saves and waits (default: 1)");
  coordinator.callback([&] {
    const cluster::Hosting hosting{call.meeting.coordinator, cluster::read_token(call.meeting.token_file),
                                   call.min_workers};
    call.outcome = cluster::host(call.job, hosting, call.make_task);
  });

  CLI::App& agent = *app.add_subcommand("agent", "Give this machine's devices to a coordinator's job");
  add_meeting(agent, "--join", "The coordinator", call.meeting);
  add_local_workers(agent, call.local);
  agent
      .add_option("--advertise", call.local.advertise,
                  "How other workers reach this machine (default: the address of its link to the coordinator)")
      ->type_name("HOST");
  agent.add_option("--data", call.local.data_path, "Where this machine has the job's data (default: its data.path)")
      ->type_name("PATH");
  agent.callback([&] {
    expect_port(call.meeting.coordinator);
    call.outcome =
        cluster::serve_as_agent(call.meeting.coordinator, cluster::read_token(call.meeting.token_file), call.local);
  });

  app.add_subcommand("worker")->group("")->callback([&] { cluster::serve_as_worker(call.make_task); });
}

void add_run(CLI::App& command, cli::RunChoice& run, const std::string& help = "The run folder",
             const std::string& name = "DIR") {
  add_path(command, name, run.folder, help)->required();
  command.add_flag("--best", run.best, "Use the checkpoint that checkpoint.best has kept");
}

void add_device(CLI::App& command, std::string& device) {
  command.add_option("--device", device, "cpu, cuda or cuda:N (default: cpu)")->type_name("DEVICE");
}

void add_speaking(CLI::App& command, cli::SpeakingOptions& options) {
  const auto from = [](int least) { return CLI::Range(least, std::numeric_limits<int>::max()).description(""); };
  add_run(command, options.model, "A run, a checkpoint, a model's folder, or a name on the hub", "MODEL");
  command.add_option("--tokens", options.tokens, fmt::format("The most to add (default: {})", options.tokens))
      ->check(from(0))
      ->type_name("N");
  command
      .add_option("--context", options.context,
                  "The most tokens that the model sees (default: its own; in a chat at most 4096)")
      ->check(from(1))
      ->type_name("N");
  const auto add_setting = [&](const std::string& flag, auto& value, const char* name, const std::string& help) {
    return command.add_option(flag, value, help)
        ->type_name(name)
        ->group("Sampling (default: as the model's files say)");
  };
  add_setting("--temperature", options.temperature, "T", "0 always takes the likeliest");
  add_setting("--top-k", options.top_k, "K", "Draw among the K likeliest; 0 for all")->check(from(0));
  add_setting("--top-p", options.top_p, "P", "Draw among the likeliest that have this probability together");
  add_setting("--min-p", options.min_p, "P", "Draw among those at least P times as likely as the likeliest");
  add_setting("--repetition-penalty", options.repetition_penalty, "R", "Above 1, makes tokens of the text less likely");
  command.add_option("--seed", options.seed, "Of the draws (default: 0)")->type_name("S");
  command.add_flag("--ignore-stop", options.ignore_stop, "Go on past the model's stop tokens");
  add_device(command, options.device);
  command.add_option("--precision", options.precision, "f32 or bf16 (default: on a GPU the model's, else f32)")
      ->check(CLI::IsMember({"f32", "bf16"}).description(""))
      ->type_name("DTYPE");
  command.add_flag("--json", options.json, "Each answer as a line of JSON, with its tokens and times");
}

void add_generate(CLI::App& app, Invocation& call) {
  cli::GenerateOptions& options = call.generation;
  CLI::App& command = *app.add_subcommand("generate", "Continue texts with a language model");
  command.add_option("--prompt", options.prompts, "A text to continue; it may be repeated")
      ->allow_extra_args(false)
      ->type_name("TEXT");
  add_path(command, "--prompts", options.prompts_file, "A file with a prompt a line, or records with a field `prompt`")
      ->type_name("FILE");
  command.add_flag("--chat", options.chat, "Send each prompt through the chat template, as a user's message");
  add_count(command, "--batch", options.batch, "How many prompts at once (default: 8)");
  add_speaking(command, options.speaking);
  command.callback([&] { cli::generate(options, call.make_task); });
}

void add_chat(CLI::App& app, Invocation& call) {
  CLI::App& command = *app.add_subcommand("chat", "Talk with a language model; each line of input is a turn");
  command.add_option("--system", call.chat.system, "A system message to begin with")->type_name("TEXT");
  add_speaking(command, call.chat.speaking);
  command.callback([&] { cli::chat(call.chat, call.make_task); });
}

void add_quantize(CLI::App& app, Invocation& call) {
  cli::QuantizeOptions& options = call.quantization;
  CLI::App& command =
      *app.add_subcommand("quantize", "Write a smaller copy of a run's model, for eval, predict and generate");
  add_run(command, options.run);
  add_path(command, "--to", options.to, "A new or empty folder")->required()->type_name("DIR2");
  command.add_option("--scheme", options.scheme, "int8, int4, int2, fp8-e4m3 or fp8-e5m2 (default: int8)")
      ->type_name("SCHEME");
  command
      .add_option("--block", options.block,
                  "Weights that share a scale; 0 for a whole channel (default: 0 for 8 bits, else 32)")
      ->type_name("N");
  command.add_option("--keep", options.keep, "Parameters that stay f32")->allow_extra_args(false)->type_name("PATTERN");
  command.callback([&] { cli::quantize_model(call.quantization, call.make_task); });
}

void add_export(CLI::App& app, Invocation& call) {
  cli::ExportOptions& options = call.exportation;
  CLI::App& command = *app.add_subcommand("export", "Write a run's model for PyTorch, PEFT or llama.cpp");
  add_run(command, options.run);
  add_path(command, "--to", options.to, "A new or empty folder")->required()->type_name("FOLDER");
  command.add_option("--format", options.format, "transformers, peft or gguf (default: transformers)")
      ->check(CLI::IsMember({"transformers", "peft", "gguf"}).description(""))
      ->type_name("FORMAT");
  command
      .add_option("--dtype", options.dtype,
                  "f32, bf16, f16, or for gguf q8_0 (default: that of model.from; f32 for peft, f16 for gguf)")
      ->check(CLI::IsMember({"f32", "bf16", "f16", "q8_0"}).description(""))
      ->type_name("DTYPE");
  command.callback([&] { cli::export_model(options, call.make_task); });
}

void add_using_commands(CLI::App& app, Invocation& call) {
  CLI::App& eval = *app.add_subcommand("eval", "Score a run's model, or the one that a job starts from");
  add_run(eval, call.evaluation.run, "The run folder, or a job file");
  add_path(eval, "--data", call.evaluation.data, "Labelled data (default: the job's validation data)")
      ->type_name("PATH");
  add_path(eval, "--episode", call.evaluation.episode, "Also write a policy's first episode as an animation")
      ->type_name("FILE.gif");
  add_overrides(eval, call.evaluation.overrides);
  add_local_workers(eval, call.evaluation.local);
  eval.add_flag("--json", call.evaluation.json, "As one JSON object");
  eval.callback([&] { cli::evaluate(call.evaluation, call.make_task); });

  CLI::App& predict = *app.add_subcommand("predict", "Print a run's answers for new rows, texts or images");
  add_run(predict, call.prediction.run);
  add_path(predict, "INPUT", call.prediction.input, "A CSV or text file, an image, or a folder of images")->required();
  predict.add_option("--format", call.prediction.format, "(default: csv)")
      ->check(CLI::IsMember({"csv", "jsonl"}))
      ->type_name("");
  CLI::Option* const all =
      predict.add_flag("--probabilities", call.prediction.probabilities, "Give that of every class");
  predict.add_option("--top", call.prediction.top, "Give the K likeliest classes")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->type_name("K")
      ->excludes(all);
  predict.add_option("--keep", call.prediction.keep, "Carry a column of the input along; may be repeated")
      ->allow_extra_args(false)
      ->type_name("COLUMN");
  add_path(predict, "--embeddings", call.prediction.embeddings, "Write each sample's embedding to this .npy file");
  add_device(predict, call.prediction.device);
  predict.callback([&] { cli::predict(call.prediction, call.make_task); });

  add_generate(app, call);
  add_chat(app, call);
  add_quantize(app, call);
  add_export(app, call);
}

void add_show(CLI::App& app, Invocation& call) {
  CLI::App& show = *app.add_subcommand("show", "Print a job's first training samples as the model gets them");
  add_path(show, "JOB", call.showing.job, "The job file")->required();
  add_overrides(show, call.showing.overrides);
  show.add_option("--samples", call.showing.samples, "How many (default: 5)")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  show.add_flag("--json", call.showing.json, "As a line of JSON each");
  show.callback([&] { cli::show_samples(call.showing, call.make_task); });
}

void add_compare(CLI::App& app, cli::CompareOptions& options) {
  CLI::App& compare = *app.add_subcommand("compare", "Show the keys in which runs differ, and their scores");
  compare.add_option("DIR", options.runs, "The run folders")->required()->type_name("")->check(is_path);
  compare.add_flag("--json", options.json, "As one JSON object");
  add_path(compare, "--html", options.html, "Also write a page that draws their curves together")->type_name("FILE");
  compare.callback([&] { cli::compare(options); });
}

void add_plan(CLI::App& app, Invocation& call) {
  cli::PlanOptions& options = call.planning;
  CLI::App& plan = *app.add_subcommand("plan", "Tell whether a job fits so many workers with so much memory, and how");
  add_path(plan, "JOB", options.job, "The job file")->required();
  add_overrides(plan, options.overrides);
  add_count(plan, "--workers", options.local.workers, "How many workers (default: one for each device)");
  plan.add_option_function<std::string>(
          "--memory", [&options](const std::string& text) { options.memory = cli::parse_memory(text); },
          "What each has, such as 80GiB (default: what this machine's devices have)")
      ->type_name("SIZE");
  plan.add_option("--device", options.local.devices, "cpu, cuda or a list (default: cuda with --memory, else as train)")
      ->type_name("DEVICES");
  plan.add_flag("--json", options.json, "As one JSON object");
  plan.callback([&] { cli::show_plan(call.planning, call.make_task); });
}

void add_doctor(CLI::App& app, Invocation& call) {
  CLI::App& doctor = *app.add_subcommand("doctor", "Check this machine, a job, and the way to a cluster");
  CLI::Option* const job = add_path(doctor, "JOB", call.job.file, "A job file to check");
  add_path(doctor, "--out", call.job.out, "Where its run folder would be (default: here)")
      ->type_name("DIR")
      ->needs(job);
  add_overrides(doctor, call.job.overrides)->needs(job);
  add_local_workers(doctor, call.local);
  CLI::Option* const join = add_endpoint(doctor, "--join", call.meeting.coordinator, "A coordinator to reach");
  join->needs(add_token_file(doctor, call.meeting)->needs(join));
  doctor.callback([&call, join] {
    if (join->count() > 0) expect_port(call.meeting.coordinator);
    call.outcome = cli::doctor(call.job, call.local, call.meeting, call.make_task);
  });
}

void add_other_commands(CLI::App& app, Invocation& call) {
  CLI::App& status = *app.add_subcommand("status", "Show where a run stands");
  add_path(status, "DIR", call.run, "The run folder")->required();
  status.add_flag("--json", call.json, "As one JSON object");
  status.callback([&] { cli::show_status(call.run, call.json); });

  CLI::App& stop = *app.add_subcommand("stop", "Have a running job save and end");
  add_path(stop, "DIR", call.run, "The run folder")->required();
  stop.callback([&] { cli::stop(call.run); });

  CLI::App& init = *app.add_subcommand("init", "Write a commented job file to start from");
  init.add_option("KIND", call.kind, "The model; or chat, grpo or environment")
      ->required()
      ->check(CLI::IsMember(cli::init_kinds()))
      ->type_name("");
  add_path(init, "FILE", call.new_job, "Where to write it (default: job.toml)");
  init.callback([&] { cli::init(call.kind, call.new_job); });

  app.add_subcommand("devices", "List the devices of this machine")->callback(cli::show_devices);
  add_compare(app, call.comparison);
  add_show(app, call);
  add_plan(app, call);
  add_doctor(app, call);
}

int report(const Outcome& outcome) {
  const bool error = outcome.is_error();
  // Not fmt::print, which throws if the reader has gone.
  const std::string line = fmt::format("{}{}\n", error ? "error: " : "", detail::without_controls(outcome.message));
  if (!outcome.message.empty()) std::fputs(line.c_str(), error ? stderr : stdout);
  return outcome.exit_status();
}

}  // namespace

int main(int argc, char** argv, const TaskFactory& make_task) {
  cli::limit_spinning("30000");  // With fewer, a small model trains more slowly on many cores.
  CLI::App app("Trains a model on one device or many, and goes on when any process dies.");
  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  app.require_subcommand(0, 1);
  Invocation call{make_task};
  add_training_commands(app, call);
  add_using_commands(app, call);
  add_other_commands(app, call);
  try {
    app.parse(argc, argv);
    for (const char* const answering :
         {"eval", "predict", "generate", "show", "status", "compare", "devices", "doctor"}) {
      const bool is_lost = app.got_subcommand(answering) && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0);
      if (is_lost) throw Error("cannot write the output");
    }
    if (!app.get_subcommands().empty()) return report(call.outcome);
    std::fputs(app.help().c_str(), stderr);
    return report({Outcome::Code::bad_input, "expected a command"});
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report({Outcome::Code::bad_input, fmt::format("{}; see --help", error.what())});
  } catch (const std::exception& error) {
    return report(Outcome::of(error));
  }
}

}  // namespace troupe
