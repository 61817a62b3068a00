#pragma once

#include <array>

#include "troupe/graph/detail/plan.hpp"
#include "troupe/train/detail/layout.hpp"

namespace troupe::detail {

/// A replica's back end, with the memory that its plans run on. All plans share one arena, which grows to the largest.
class Executor {
 public:
  using Slots = std::array<void*, slot::count>;

  explicit Executor(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

  Backend& backend() const { return *backend_; }

  void bind(int slot, void* memory) { slots_[slot] = memory; }

  /// Binds a slot to zeroed memory that lasts as long as the executor.
  void add_slot(int slot, std::size_t bytes) { bind(slot, owned_.emplace_back(zeroed(bytes)).get()); }

  template <class T = std::byte>
  T* at(int slot) const {
    return static_cast<T*>(slots_[slot]);
  }

  /// The slots, some of them bound otherwise. Making a plan may move the arena, so ask for them afterwards.
  Slots slots(std::initializer_list<std::pair<int, void*>> others = {}) const {
    Slots slots = slots_;
    for (const auto& [slot, memory] : others) slots[slot] = memory;
    return slots;
  }

  Memory zeroed(std::size_t bytes) const {
    Memory memory = backend_->allocate(bytes);
    backend_->fill(memory.get(), std::byte{0}, bytes);
    return memory;
  }

  std::unique_ptr<Plan> plan(Program program) {
    auto made = std::make_unique<Plan>(*backend_, std::move(program));
    grow_arena(made->arena_bytes());
    return made;
  }

  void grow_arena(std::size_t bytes) {
    if (arena_ && bytes <= arena_bytes_) return;
    backend_->synchronize();
    arena_.reset();
    arena_ = backend_->allocate(arena_bytes_ = bytes);
    bind(slot::arena, arena_.get());
  }

 private:
  std::unique_ptr<Backend> backend_;
  Slots slots_{};
  std::vector<Memory> owned_;
  Memory arena_;
  std::size_t arena_bytes_ = 0;
};

}  // namespace troupe::detail
