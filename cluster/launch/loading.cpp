#include "cluster/launch/loading.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "actors/coordinator/lobby.hpp"
#include "actors/runtime/real/environment.hpp"
#include "troupe/core/detail/partial_file.hpp"

namespace troupe::cluster {

using namespace actors;

namespace {

/// Most jobs load sooner, and so never give up their port.
constexpr std::chrono::seconds lobby_opens_after{20};

void serve_lobby(const Endpoint& endpoint, const std::string& token, const std::stop_token& loaded) {
  const auto environment = RealEnvironment::make();
  const auto listener = environment->listen(endpoint, token);
  Spawned<Lobby> lobby(*environment, "lobby");
  lobby.start(environment->root(), *listener, detail::writing_progress);
  const std::stop_callback end(loaded, [&] { environment->root().send(Outcome()); });
  environment->run();
  environment->join();
}

}  // namespace

void load_with_lobby(Environment& environment, std::unique_ptr<Listener>& listener, const std::string& token,
                     const std::function<void()>& load) {
  const Endpoint endpoint = listener->endpoint();
  {
    const std::jthread waiter([&](const std::stop_token& loaded) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, loaded, lobby_opens_after, [] { return false; });
      if (loaded.stop_requested()) return;
      listener.reset();
      try {
        serve_lobby(endpoint, token, loaded);
      } catch (const std::exception& error) {
        environment.console().warn(std::string("agents cannot be told to wait while the job loads: ") + error.what());
      }
    });
    load();
  }
  if (!listener) listener = environment.listen(endpoint, token);
}

}  // namespace troupe::cluster
