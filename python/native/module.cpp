// troupe/_native.pyi describes what this binds.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/prctl.h>

#include <csignal>
#include <thread>

#include "actors/runtime/real/children.hpp"
#include "cluster/launch/launch.hpp"
#include "python/native/commands.hpp"
#include "python/native/loop_task.hpp"
#include "python/native/reinforcement.hpp"
#include "python/native/runs.hpp"
#include "python/native/tensors.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/store/weights.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::python {

namespace nb = nanobind;

namespace {

using actors::Outcome;
using Words = std::vector<std::string>;

/// A worker on other threads of this process, and the loop's way to it.
class Session {
 public:
  /// As an agent's child, whose process ends with the job.
  Session(const actors::WorkerConfig& briefing, nb::handle outline, nb::handle replica)
      : thread_([briefing, task = loop_task(outline, Loop{main_, replica})] {
          actors::exit_worker(cluster::run_worker(briefing, task, /*ends_process=*/true));
        }) {}

  /// As the one worker of a command that runs in this process too.
  Session(const Words& words, nb::handle outline, nb::handle replica)
      : thread_([this, words, task = loop_task(outline, Loop{main_, replica, /*warms_up=*/false})] {
          actors::worker_program().as_thread = [&](const run::Bytes& briefing, const std::stop_token& stop) {
            return cluster::run_worker(std::get<actors::WorkerConfig>(actors::decode(briefing).value()), task,
                                       /*ends_process=*/false, stop);
          };
          exit_code_ = run_command(words, task);
          actors::worker_program().as_thread = {};
          main_.close();
        }) {}

  std::shared_ptr<Pass> next_pass() { return main_.next_pass(); }
  int exit_code() const { return exit_code_; }

 private:
  MainThread main_;
  int exit_code_ = 0;
  std::jthread thread_;
};

void bind_loop(nb::module_& module) {
  nb::class_<Pass>(module, "Pass")
      .def_ro("training", &Pass::training)
      .def_ro("step", &Pass::step)
      .def_ro("epoch", &Pass::epoch)
      .def_ro("place", &Pass::place)
      .def_ro("indices", &Pass::indices)
      .def_prop_ro("buffer", [](const Pass& pass) { return pass.destination.buffer; })
      .def_prop_ro("adds", [](const Pass& pass) { return pass.destination.add; })
      .def_prop_ro("is_awaited", [](const Pass& pass) { return static_cast<bool>(pass.listener); })
      .def("release",
           [](const Pass& pass, int bucket, std::uintptr_t event) {
             pass.listener(bucket, {reinterpret_cast<void*>(event)});  // NOLINT(performance-no-int-to-ptr)
           })
      .def("end",
           [](Pass& pass, std::vector<double> sums, std::int64_t nanoseconds_waited) {
             pass.waited = std::chrono::nanoseconds(nanoseconds_waited);
             pass.sums.set_value(std::move(sums));
           })
      .def("fail", [](Pass& pass, const std::string& cause) {
        pass.sums.set_exception(std::make_exception_ptr(ExperienceError(cause)));
      });

  nb::class_<Session>(module, "Session")
      .def(nb::init<const actors::WorkerConfig&, nb::handle, nb::handle>(), nb::keep_alive<1, 3>(),
           nb::keep_alive<1, 4>())
      .def(nb::init<const Words&, nb::handle, nb::handle>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("next_pass", &Session::next_pass)
      .def_prop_ro("exit_code", &Session::exit_code);
}

void bind_processes(nb::module_& module) {
  nb::class_<actors::WorkerConfig>(module, "Briefing")
      .def_prop_ro("device", [](const actors::WorkerConfig& briefing) { return briefing.hello.device; })
      .def_prop_ro("place", [](const actors::WorkerConfig& briefing) { return briefing.hello.place; })
      .def_prop_ro("threads", [](const actors::WorkerConfig& briefing) {
        return briefing.threads > 0 ? briefing.threads : briefing.fair_threads;
      });

  module.def("set_program", [](std::string name, Words worker_command) {
    actors::worker_program() = {std::move(name), std::move(worker_command)};
  });
  module.def("begin_as_worker", &cluster::begin_as_worker);
  module.def("exit_worker", [](const std::string& last_words, bool is_of_machine) {
    actors::exit_worker({is_of_machine ? Outcome::Code::failed : Outcome::Code::bad_input, last_words});
  });
  module.def("die_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGKILL); });
  module.def(
      "run_command",
      [](const Words& words, nb::handle outline) {
        const TaskFactory task = outline.is_none() ? TaskFactory() : loop_task(outline, std::nullopt);
        const nb::gil_scoped_release for_frozen_weights;
        return run_command(words, task);
      },
      nb::arg(), nb::arg().none());
}

void bind_files(nb::module_& module) {
  module.def("check_job", [](const std::string& text) { Job::read(Config::parse(text, "troupe.Job")); });
  module.def("digest",
             [](nb::handle array, std::uint64_t key) { return detail::content_digest(bytes_in(array), key); });
  nb::class_<safetensors::Weights>(module, "Weights")
      .def(nb::init<std::string>())
      .def("names", [](const safetensors::Weights& weights) { return detail::names_in(weights.tensors()); })
      .def("read", [](const safetensors::Weights& weights, const std::string& name) {
        const std::vector<std::byte> bytes = weights.bytes(name);
        const safetensors::Weights::Entry& entry = weights.tensors().at(name);
        return nb::make_tuple(entry.dtype, entry.shape, nb::bytearray(bytes.data(), bytes.size()));
      });
}

}  // namespace

}  // namespace troupe::python

NB_MODULE(_native, module) {
  using namespace troupe::python;
  nb::set_leak_warnings(false);  // A script may end while its job is still referred to.
  module.attr("version") = TROUPE_VERSION;
  const nb::exception<troupe::InputError> input_error(module, "InputError", PyExc_ValueError);
  bind_processes(module);
  bind_loop(module);
  bind_files(module);
  bind_reinforcement(module);
  bind_runs(module);
}
