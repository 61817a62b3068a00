#include "cluster/launch/cluster_info.hpp"

#include "actors/runtime/real/environment.hpp"
#include "actors/uplink.hpp"
#include "cluster/launch/build_name.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {

using namespace actors;

ClusterInfo request_info(const Endpoint& coordinator, const std::string& token) {
  const auto environment = RealEnvironment::make();
  const Address<Outcome> end = environment->root();
  std::optional<ClusterInfo> cluster_info;
  Spawned<Uplink> uplink(*environment, "uplink");
  const auto deliver = [&](Message message) {
    handle(std::move(message), Match{[&](const Welcome&) { uplink.send(Message(InfoRequest{})); },
                                     [&](const Heartbeat&) {  // Only a Lobby sends an agent these.
                                       end.send(Outcome{Outcome::Code::bad_input,
                                                        "it answers, but is still loading its job; ask again later"});
                                     },
                                     [&](const ClusterInfo& answer) {
                                       cluster_info = answer;
                                       end.send(Outcome());
                                     }});
  };
  const Address<LinkOpened, Disconnected> watcher(
      Match{[](const LinkOpened&) {},
            [&](const Disconnected& lost) { end.send(Outcome{Outcome::Code::failed, lost.cause}); }});
  uplink.start(end, Uplink::Options{.coordinator = coordinator,
                                    .token = token,
                                    .hello = AgentHello{build_name(), environment->host(), environment->secret()},
                                    .watcher = watcher,
                                    .deliver = deliver});
  const Outcome outcome = environment->run();
  environment->join();
  if (cluster_info) return *cluster_info;
  if (outcome.code == Outcome::Code::bad_input) throw InputError(outcome.message);
  throw Error(outcome.message);
}

}  // namespace troupe::cluster
