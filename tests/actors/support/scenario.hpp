#pragma once

#include <gmock/gmock.h>

#include "tests/actors/support/simulation.hpp"

namespace troupe::toy {

/// For tests that make one thing go wrong in a simulated job. A failed one prints what the processes said.
class Scenario : public testing::Test {
 protected:
  using Process = Simulation::Process;

  void TearDown() override {
    if (HasFailure()) std::cout << sim.transcript();
  }

  /// A coordinator, and an agent with one worker on each of node-0, node-1, ...; they run until all have joined.
  void start(int machines) {
    head = &sim.start_coordinator();
    agents.clear();
    for (int i = 0; i < machines; ++i) agents.push_back(&sim.start_agent("node-" + std::to_string(i)));
    ASSERT_TRUE(sim.run_until([&] { return !head->alive() || std::ssize(sim.status().workers) == machines; }));
  }

  void reach(std::int64_t step) { ASSERT_TRUE(sim.run_until_step(step)); }

  void expect_exit(Process& process, int status, const std::string& words = "") {
    ASSERT_TRUE(sim.run_until_ended(process));
    ASSERT_TRUE(process.outcome().has_value());
    EXPECT_EQ(process.outcome()->exit_status(), status);
    EXPECT_THAT(process.outcome()->message, testing::HasSubstr(words));
  }

  void expect_right_result() {
    expect_exit(*head, 0);
    EXPECT_EQ(sim.verdict(), "");
  }

  /// The reasons in the log, but for joins.
  std::vector<std::string> losses() {
    std::vector<std::string> reasons;
    for (const Event& event : sim.events("members")) {
      if (event.texts.at("reason").find("joined") == std::string::npos) reasons.push_back(event.texts.at("reason"));
    }
    return reasons;
  }

  Process& worker(int machine) { return *sim.workers("node-" + std::to_string(machine)).at(0); }

  Simulation sim;
  Process* head = nullptr;
  std::vector<Process*> agents;
};

}  // namespace troupe::toy
