#include "run/final_model.hpp"

#include <gmock/gmock.h>

#include "actors/runtime/simulated/memory_disk.hpp"
#include "run/json.hpp"
#include "tests/run/saving.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::run_test {
namespace {

using namespace run;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class TheFinalModel : public ::testing::Test {
 protected:
  static NamedTensors trained(float value) {
    return {{"adapter", HostTensor(std::vector{value, 2.0F}, {2})},
            {"head", HostTensor(std::vector{3.0F, value}, {2})}};
  }

  NamedTensors whole(float value) const {
    NamedTensors tensors = trained(value);
    tensors["base"] = base;
    return tensors;
  }

  void save(int step) {
    const Bytes model = safetensors::encode(trained(static_cast<float>(step)));
    checkpoints.publish("a", Step{step}, write_pieces(disk, checkpoints, model), {});
  }

  NamedTensors model() {
    NamedTensors tensors;
    for (const std::string& name : model_files(disk, folder.root)) {
      if (name.ends_with(".safetensors")) tensors.merge(safetensors::decode(disk.read_all(folder.root / name), name));
    }
    return tensors;
  }

  actors::simulated::MemoryDisk disk;
  RunFolder folder{"/run"};
  Checkpoints checkpoints{disk, folder, {}};
  HostTensor base{TensorType{DType::bf16, {4}}, bytes_of("12345678")};
  int reads = 0;
  FrozenTensors frozen{{"base", FrozenTensor{"BF16", {4}, [this] {
                                               ++reads;
                                               return Bytes(base.bytes().begin(), base.bytes().end());
                                             }}}};
};

TEST_F(TheFinalModel, HasItsDigestBesideItAsSha256sumPrintsIt) {
  write_model_file(disk, folder, bytes_of("abc"));
  EXPECT_EQ(contents(disk, "/run/model.sha256"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  model.safetensors\n");
}

TEST_F(TheFinalModel, HasTheBytesOfItsCheckpointIfNothingIsFrozen) {
  save(1);
  write_model(disk, folder, Step{1}, {});
  EXPECT_EQ(disk.read_all(folder.model()), safetensors::encode(trained(1)));
  EXPECT_THAT(disk.list("/run"), ElementsAre("checkpoints", "model.safetensors", "model.sha256"));
}

TEST_F(TheFinalModel, TakesOverTheFrozenTensorsInTheirOwnDtype) {
  for (int step = 1; step <= 2; ++step) keep_frozen(disk, folder, frozen), save(step);
  EXPECT_EQ(reads, 1);
  EXPECT_EQ(disk.read_all(folder.frozen()), safetensors::encode({{"base", base}}));
  write_model(disk, folder, Step{2}, frozen);
  EXPECT_EQ(disk.read_all(folder.model()), safetensors::encode(whole(2)));
  keep_frozen(disk, folder, frozen);
  EXPECT_FALSE(repair_frozen(disk, folder, frozen));
  EXPECT_THAT(disk.list("/run"), ElementsAre("checkpoints", "frozen.json", "model.safetensors", "model.sha256"));
}

TEST_F(TheFinalModel, HasTheFrozenTensorsThatItWasTrainedWithEvenIfTheirSourceHasChanged) {
  keep_frozen(disk, folder, frozen);
  save(1);
  const NamedTensors expected = whole(1);
  base = HostTensor(base.type(), bytes_of("87654321"));
  write_model(disk, folder, Step{1}, frozen);
  EXPECT_EQ(model(), expected);
}

TEST_F(TheFinalModel, IsInShardsWithAnIndexIfItIsLarge) {
  save(1);
  write_model(disk, folder, Step{1}, frozen);
  write_model(disk, folder, Step{1}, frozen, 16);  // Each tensor has 8 bytes.
  const std::string first = "model-00001-of-00002.safetensors";
  const std::string second = "model-00002-of-00002.safetensors";
  EXPECT_THAT(model_files(disk, folder.root), ElementsAre(first, second, "model.safetensors.index.json"));
  EXPECT_EQ(model(), whole(1));
  const Json index = Json::parse(contents(disk, model_path(disk, folder)));
  EXPECT_EQ(index.at("metadata").at("total_size").get<int>(), 24);
  EXPECT_EQ(index.at("weight_map").at("base").get<std::string>(), first);
  EXPECT_EQ(index.at("weight_map").at("head").get<std::string>(), second);

  EXPECT_THAT(damaged_model_files(disk, folder, Step{1}), IsEmpty());
  flip_last_byte(disk, folder.root / first);
  disk.remove(folder.root / second);
  EXPECT_THAT(damaged_model_files(disk, folder, Step{1}), ElementsAre(first, second));
}

TEST_F(TheFinalModel, StaysAsItWasIfTheCheckpointIsDamagedOrTheDiskIsFull) {
  save(1);
  write_model(disk, folder, Step{1}, frozen);
  const std::vector<std::string> names = disk.list("/run");
  save(2);
  disk.set_full(true);
  EXPECT_THROW(write_model(disk, folder, Step{2}, frozen), DiskError);
  disk.set_full(false);
  flip_last_byte(disk, checkpoints.folder_of(Step{2}) / "model.safetensors");
  EXPECT_THROW(write_model(disk, folder, Step{2}, frozen), CheckpointDamage);
  EXPECT_EQ(model(), whole(1));
  EXPECT_EQ(disk.list("/run"), names);
}

TEST_F(TheFinalModel, LosesNoFrozenTensorAndPassesForNoOtherWhereverItsWriterDies) {
  bool survived = false;
  for (int changes = 0; !survived; ++changes) {
    disk.remove("/run");
    keep_frozen(disk, folder, frozen);
    save(1);
    save(2);
    disk.kill_after(changes);
    try {
      for (const Step step : {Step{1}, Step{2}}) write_model(disk, folder, step, frozen, 16);
      survived = true;
    } catch (const actors::simulated::Killed&) {
      disk.lose_power();
    }
    disk.kill_after({});
    EXPECT_FALSE(repair_frozen(disk, folder, frozen)) << changes;
    if (!model().empty() && damaged_model_files(disk, folder, Step{2}).empty()) {
      EXPECT_TRUE(model() == whole(1) || model() == whole(2)) << changes;
    }
  }
}

TEST_F(TheFinalModel, HasDamageToItsFrozenTensorsNoticedAndRepaired) {
  keep_frozen(disk, folder, frozen);
  const Bytes intact = disk.read_all(folder.frozen());
  flip_last_byte(disk, folder.frozen());
  EXPECT_TRUE(repair_frozen(disk, folder, frozen));
  EXPECT_EQ(disk.read_all(folder.frozen()), intact);

  save(1);
  write_model(disk, folder, Step{1}, frozen);
  disk.write(folder.frozen_record(), 9, {});
  EXPECT_TRUE(repair_frozen(disk, folder, frozen));
  EXPECT_FALSE(disk.size(folder.frozen())) << "the model's are intact";
  flip_last_byte(disk, folder.model());  // BF16 comes after F32.
  EXPECT_TRUE(repair_frozen(disk, folder, frozen));
  EXPECT_EQ(disk.read_all(folder.frozen()), intact);
}

}  // namespace
}  // namespace troupe::run_test
