#include "python/native/main_thread.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "troupe/core/error.hpp"

namespace troupe::python {

namespace nb = nanobind;

void MainThread::call(std::function<void()> work) {
  std::packaged_task<void()> task([work = std::move(work)] {
    try {
      work();
    } catch (const nb::python_error& error) {
      const nb::module_ faults = nb::module_::import_("troupe._faults");
      const auto text = nb::cast<std::string>(faults.attr("describe")(error.value()));
      if (nb::cast<bool>(faults.attr("is_of_machine")(error.value()))) throw Error(text);
      throw InputError(text);  // Another worker would fare no better.
    }
  });
  std::future<void> done = task.get_future();
  push(std::move(task));
  done.get();
}

std::vector<double> MainThread::run(const std::shared_ptr<Pass>& pass) {
  std::future<std::vector<double>> sums = pass->sums.get_future();
  push(pass);
  return sums.get();
}

std::shared_ptr<Pass> MainThread::next_pass() {
  for (;;) {
    Order order = pop();
    if (const auto* const pass = std::get_if<std::shared_ptr<Pass>>(&order)) {
      if (*pass == nullptr) close();  // For whoever asks again.
      return *pass;
    }
    std::get<std::packaged_task<void()>>(order)();
  }
}

void MainThread::push(Order order) {
  {
    const std::scoped_lock lock(mutex_);
    orders_.push_back(std::move(order));
  }
  has_order_.notify_one();
}

MainThread::Order MainThread::pop() {
  const nb::gil_scoped_release others_may_run;
  std::unique_lock lock(mutex_);
  has_order_.wait(lock, [&] { return !orders_.empty(); });
  Order order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

}  // namespace troupe::python
