#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class Mlps : public OnDevice {};

TEST_P(Mlps, LearnEachOfManyCategoriesInAnyPrecision) {
  constexpr int shops = 1200;
  std::string table = "shop,y\n";
  for (int i = 0; i < 2 * shops; ++i) table += fmt::format("shop {:04},{}\n", i % shops, i % 2);
  const test::ScratchFolder folder;
  const auto file = folder.write("t.csv", table);
  const auto valid = folder.write("v.csv", table.substr(0, table.find("shop 1199")));
  for (const char* precision : {"f32", "bf16"}) {
    Trainer trainer(jobs::builtin_task,
                    fmt::format(R"(
                      model = {{kind = "mlp", hidden = [8]}}
                      data = {{kind = "csv", path = '{}', valid = '{}', label = "y"}}
                      optimizer = {{lr = 0.03}}
                      train = {{steps = 40, batch = 600, precision = "{}"}})",
                                file.string(), valid.string(), precision),
                    device());
    EXPECT_EQ(trainer.workload().outline().model.at("embeddings.0.weight").shape, (Shape{shops + 1, 32}));
    for (std::int64_t step = 1; step <= 40; ++step) trainer.train(Step{step});
    EXPECT_EQ(trainer.evaluate().at("accuracy"), 1) << precision;
  }
}

TROUPE_ON_EVERY_DEVICE(Mlps);

}  // namespace
}  // namespace troupe::testing
