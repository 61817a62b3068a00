#include "actors/runtime/real/environment.hpp"

#include <openssl/rand.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <asio/bind_executor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <list>
#include <thread>

#include "actors/runtime/real/children.hpp"
#include "actors/runtime/real/console.hpp"
#include "actors/runtime/real/meters.hpp"
#include "actors/runtime/real/tls_link.hpp"
#include "actors/runtime/real/web_server.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

class AsioStrand final : public Strand {
 public:
  explicit AsioStrand(asio::io_context& context) : strand_(context.get_executor()) {}

  void post(std::function<void()> work) override { asio::post(strand_, std::move(work)); }

  void post_after(Duration delay, std::function<void()> work) override {
    const auto timer = std::make_shared<asio::steady_timer>(strand_.get_inner_executor(), delay);
    timer->async_wait(asio::bind_executor(strand_, [timer, work = std::move(work)](asio::error_code) { work(); }));
  }

 private:
  asio::strand<asio::io_context::executor_type> strand_;
};

/// A context that one thread runs until it is stopped.
class Loop : public asio::io_context {
 public:
  Loop() : asio::io_context(1) {}

  void run_until_stopped() {
    const auto busy = asio::make_work_guard(*this);
    run();
  }

  /// Destroys the work that is still queued. That may hold objects of other loops, so all must do this before any goes.
  void discard_work() { shutdown(); }
};

class AsioEnvironment final : public RealEnvironment {
 public:
  AsioEnvironment() {
    std::signal(SIGPIPE, SIG_IGN);  // A reader of our output that goes away is no reason to stop,
    std::signal(SIGXFSZ, SIG_IGN);  // nor is a limit on file sizes, which is like a full disk.
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
      files.rlim_cur = files.rlim_max;
      setrlimit(RLIMIT_NOFILE, &files);
    }
  }

  ~AsioEnvironment() override {
    AsioEnvironment::join();
    signals_.clear();
    shared_.discard_work();
    for (Loop& loop : own_) loop.discard_work();
  }

  Time now() const override { return std::chrono::steady_clock::now(); }
  double unix_time() const override { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }
  int pid() const override { return getpid(); }
  std::uint64_t memory() const override { return resident_memory(); }
  GpuMeter gpu_meter(const std::string& identity) override { return make_gpu_meter(identity); }

  std::string host() const override {
    utsname system{};
    uname(&system);
    return system.nodename;
  }

  std::string secret() override {
    std::array<unsigned char, 16> bits{};
    if (RAND_bytes(bits.data(), bits.size()) != 1) throw Error("the system has no random numbers to give");
    return to_hex(std::as_bytes(std::span(bits)));
  }

  std::unique_ptr<Strand> make_strand(Thread thread) override {
    return std::make_unique<AsioStrand>(thread == Thread::shared ? shared_ : add_loop());
  }

  std::unique_ptr<Listener> listen(const Endpoint& endpoint, const std::string& token) override {
    return listen_for_tls(shared_, endpoint, token);
  }

  std::unique_ptr<WebServer> listen_for_http(const Endpoint& endpoint) override {
    return make_web_server(add_loop(), endpoint, host(), secret());
  }

  std::shared_ptr<Link> dial(const Endpoint& endpoint, const std::string& token, LinkOwner owner) override {
    return dial_tls(shared_, endpoint, token, std::move(owner));
  }

  std::unique_ptr<Child> spawn_worker(const Bytes& worker_config, Address<ChildExited> parent) override {
    if (!std::exchange(reaping_, true)) {
      watch(signals_.emplace_back(shared_, SIGCHLD), [this](int) { children_.reap(); });
    }
    return children_.spawn(worker_config, std::move(parent));
  }

  Disk& disk() override { return *disk_; }
  void use_disk(Disk& disk) override { disk_ = &disk; }
  Console& console() override { return console_; }

  Address<Outcome> root() override {
    return Address<Outcome>([this](Outcome outcome) {
      asio::post(shared_, [this, outcome = std::move(outcome)] {
        outcome_ = outcome;
        shared_.stop();
      });
    });
  }

  void on_signal(const std::vector<int>& signals, std::function<void(int)> handler) override {
    asio::signal_set& set = signals_.emplace_back(shared_);
    for (const int signal : signals) set.add(signal);
    watch(set, std::move(handler));
  }

  Outcome run() override {
    for (Loop& loop : own_) threads_.emplace_back([&loop] { loop.run_until_stopped(); });
    shared_.run_until_stopped();
    return outcome_;
  }

  void join() override {
    for (Loop& loop : own_) loop.stop();
    threads_.clear();
  }

 private:
  Loop& add_loop() {
    detail::ensure(threads_.empty(), "threads are asked for before the environment runs");
    return own_.emplace_back();
  }

  static void watch(asio::signal_set& signals, std::function<void(int)> handler) {
    signals.async_wait([&signals, handler = std::move(handler)](asio::error_code cancelled, int number) {
      if (cancelled) return;
      watch(signals, handler);
      handler(number);
    });
  }

  Loop shared_;
  std::list<Loop> own_;
  std::vector<std::jthread> threads_;
  std::list<asio::signal_set> signals_;
  Disk* disk_ = &real_disk();
  StandardConsole console_;
  Children children_;
  bool reaping_ = false;
  Outcome outcome_;
};

}  // namespace

std::unique_ptr<RealEnvironment> RealEnvironment::make() { return std::make_unique<AsioEnvironment>(); }

}  // namespace troupe::actors
