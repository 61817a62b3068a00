// Troupe calls environments and rewards from a thread that it can give up on. Only that thread waits for Python, so
// the actors go on, and can save the job, whatever holds the GIL.

#include "python/native/reinforcement.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <thread>

#include "actors/runtime/real/children.hpp"
#include "cluster/launch/launch.hpp"
#include "python/native/commands.hpp"
#include "python/native/main_thread.hpp"
#include "troupe/rl/reward.hpp"
#include "troupe/rl/task.hpp"

namespace troupe::python {

namespace nb = nanobind;

namespace {

/// Something that may still enter Python. One that outlives its command has been given up on.
struct PythonUser {
  static inline std::atomic<int> count = 0;

  PythonUser() { ++count; }
  PythonUser(const PythonUser&) = delete;
  PythonUser& operator=(const PythonUser&) = delete;
  ~PythonUser() { --count; }
};

/// Does this on the calling thread, with the GIL. An exception of Python becomes an InputError with its traceback.
template <class Work>
auto in_python(const Work& work) {
  // Python would otherwise make and drop its state for this thread at each call, with all that is thread-local.
  [[maybe_unused]] static thread_local const PyThreadState* const kept = (PyGILState_Ensure(), PyEval_SaveThread());
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    throw InputError(nb::cast<std::string>(nb::module_::import_("troupe._faults").attr("describe")(error.value())));
  }
}

std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Holds a `Simulation` of troupe/_simulation.py, which checks all that it gives.
class PythonEnvironment final : public rl::Environment {
 public:
  PythonEnvironment(nb::handle make, std::optional<std::int64_t> max_steps, bool replays) {
    in_python([&] {
      nb::object made = make(max_steps, replays);
      const auto shape = nb::cast<Shape>(made.attr("shape"));
      spaces_.observation = {shape.size() == 3 ? DType::u8 : DType::f32, shape};
      std::tie(spaces_.actions.count, spaces_.actions.low, spaces_.actions.high) =
          nb::cast<std::tuple<std::int64_t, std::vector<float>, std::vector<float>>>(made.attr("actions"));
      spaces_.max_steps = nb::cast<std::int64_t>(made.attr("max_steps"));
      state_bytes_ = nb::cast<std::size_t>(made.attr("state_bytes"));
      simulation_ = made.release();
    });
  }

  ~PythonEnvironment() override {
    try {
      in_python([&] { nb::steal(simulation_).attr("close")(); });
    } catch (const std::exception& error) {
      std::fprintf(stderr, "warning: the environment, in close, failed: %s\n", error.what());
    }
  }

  rl::Spaces spaces() const override { return spaces_; }
  std::size_t state_bytes() const override { return state_bytes_; }

  void reset(std::uint64_t seed) override {
    in_python([&] { keep(simulation_.attr("reset")(seed)); });
  }

  rl::Feedback step(rl::Action action) override {
    return in_python([&] {
      const nb::object given = simulation_.attr("step")(
          action.values.empty() ? nb::object(nb::int_(action.choice))
                                : nb::object(nb::bytes(action.values.data(), action.values.size_bytes())));
      keep(given[0]);
      return rl::Feedback{nb::cast<double>(given[1]), nb::cast<bool>(given[2]), nb::cast<bool>(given[3])};
    });
  }

  void observe(rl::Observation seen) const override {
    fill(seen.pixels.empty() ? std::as_writable_bytes(seen.values) : std::as_writable_bytes(seen.pixels), seen_);
  }

  void save(std::span<std::byte> state) const override {
    in_python([&] { fill(state, span_of(nb::bytes(simulation_.attr("save")()))); });
  }

  void load(std::span<const std::byte> state) override {
    in_python([&] { keep(simulation_.attr("load")(nb::bytes(state.data(), state.size()))); });
  }

  HostTensor render() const override {
    return in_python([&] {
      const auto picture = nb::cast<std::optional<std::pair<Shape, nb::bytes>>>(simulation_.attr("render")());
      return picture ? HostTensor({DType::u8, picture->first}, span_of(picture->second)) : HostTensor();
    });
  }

 private:
  static void fill(std::span<std::byte> room, std::span<const std::byte> bytes) {
    detail::ensure(bytes.size() <= room.size(), "a simulation keeps to its sizes");
    std::ranges::copy(bytes, room.begin());
  }

  void keep(nb::handle observation) {
    const std::span<const std::byte> bytes = span_of(nb::borrow<nb::bytes>(observation));
    seen_.assign(bytes.begin(), bytes.end());
  }

  PythonUser user_;
  nb::handle simulation_;  ///< Owned, and let go of with the GIL.
  rl::Spaces spaces_;
  std::size_t state_bytes_ = 0;
  std::vector<std::byte> seen_;
};

/// Environments run where they are called, since a step can be quicker than waking another thread.
TaskFactory environment_task(nb::handle make) {
  return [make](const Config& config) {
    const auto max_steps = config.find<std::int64_t>("data.max_steps");
    const bool replays = config.get("data.replay", true);
    return rl::task(config, [=] { return std::make_unique<PythonEnvironment>(make, max_steps, replays); });
  };
}

/// A reward runs on the main thread, since checkers of answers often limit their time with `signal.alarm`.
TaskFactory reward_task(nb::handle score, MainThread& main) {
  const auto reward = [score, &main](const rl::Answer& answer) {
    const PythonUser user;
    double value = 0;
    main.call([&] {
      const auto raw = [](const std::string& text) { return nb::bytes(text.data(), text.size()); };
      value = nb::cast<double>(
          score(raw(answer.text), answer.tokens, answer.finished, raw(answer.expected), raw(answer.record)));
    });
    return value;
  };
  return [reward](const Config& config) { return rl::grpo_task(config, reward); };
}

using WorkerOrCommand = std::variant<actors::WorkerConfig, std::vector<std::string>>;

int serve(const WorkerOrCommand& part, const TaskFactory& task, MainThread& main) {
  int code = 0;
  const std::jthread command([&] {
    if (const auto* const briefing = std::get_if<actors::WorkerConfig>(&part))
      actors::exit_worker(cluster::run_worker(*briefing, task, /*ends_process=*/true));
    code = run_command(std::get<std::vector<std::string>>(part), task);
    if (PythonUser::count > 0) std::_Exit(code);  // Python cannot end while a call hangs in it.
    main.close();
  });
  main.next_pass();
  return code;
}

}  // namespace

void bind_reinforcement(nb::module_& module) {
  module.def("serve_environment", [](const WorkerOrCommand& part, nb::handle make) {
    MainThread main;
    return serve(part, environment_task(make), main);
  });
  module.def("serve_reward", [](const WorkerOrCommand& part, nb::handle score) {
    MainThread main;
    return serve(part, reward_task(score, main), main);
  });
}

}  // namespace troupe::python
