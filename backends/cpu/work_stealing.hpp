#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

namespace troupe::cpu {

/// Lists of tasks, one for each thread. A thread that has ended its own list helps with the others.
///
/// A list makes some passes over some items. An item's passes run one after another, whichever threads take them.
class WorkStealing {
 public:
  struct Task {
    std::int64_t list, pass, item;
  };

  /// Before any thread works.
  void add_list(std::int64_t passes, std::int64_t items) { lists_.emplace_back(std::ssize(lists_), passes, items); }

  /// Makes all tasks open again, while no thread works.
  void rewind() {
    for (List& list : lists_) list.rewind();
  }

  /// Calls `run(task)` for tasks of the list `own`, and then of the longest lists, until all tasks are taken.
  void work(std::int64_t own, const auto& run) {
    if (own < std::ssize(lists_)) lists_[own].work(run);
    while (true) {
      const auto longest = std::ranges::max_element(lists_, {}, &List::left);
      if (longest == lists_.end() || longest->left() <= 0) return;
      longest->work(run);
    }
  }

 private:
  class List {
   public:
    List(std::int64_t number, std::int64_t passes, std::int64_t items)
        : number_(number), tasks_(passes * items), passes_made_(items) {}

    std::int64_t left() const { return tasks_ - taken_.load(std::memory_order_relaxed); }

    void rewind() {
      taken_ = 0;
      for (std::atomic<int>& made : passes_made_) made = 0;
    }

    /// Tasks are taken in order, so what one waits for is already running.
    void work(const auto& run) {
      for (std::int64_t next = taken_++; next < tasks_; next = taken_++) {
        const Task task{number_, next / std::ssize(passes_made_), next % std::ssize(passes_made_)};
        std::atomic<int>& made = passes_made_[task.item];
        for (int seen = made; seen < task.pass; seen = made) made.wait(seen);
        run(task);
        ++made;
        made.notify_all();
      }
    }

   private:
    std::int64_t number_;
    std::int64_t tasks_;
    std::atomic<std::int64_t> taken_ = 0;
    std::vector<std::atomic<int>> passes_made_;  ///< For each item.
  };

  std::deque<List> lists_;
};

}  // namespace troupe::cpu
