#include "collective/tcp/mesh.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <system_error>

#include "collective/tcp/payload.hpp"

namespace troupe::collective::tcp {
namespace {

using namespace std::chrono_literals;

/// How a thread waits for a peer that is at work, which answers sooner than a sleeping thread wakes.
class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  void renew() { since_ = Clock::now(); }

  /// Says whether to try again before sleeping. Between tries, anything else that wants the core may run. But a busy
  /// thread keeps it for a whole time slice, whereas a thread that wakes gets it at once: so after meeting one, this
  /// holds on to the core and sleeps sooner, for a spell that grows as long as such meetings go on.
  bool lasts() {
    const Clock::time_point now = Clock::now();
    if (now < crowded_until_) return now < since_ + 40us;
    if (now > since_ + 100us) return false;
    std::this_thread::yield();
    if (const Clock::time_point back = Clock::now(); back > now + 500us) {
      spell_ = now > crowded_until_ + 1s ? 16ms : std::min(4 * spell_, 1024ms);
      crowded_until_ = back + spell_;
    }
    return true;
  }

 private:
  Clock::time_point since_;
  Clock::time_point crowded_until_;
  std::chrono::milliseconds spell_ = 16ms;
};

}  // namespace

Mesh::Mesh(Connector& connector, const Group& group)
    : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      time_to_form_(group.deadline),
      deadline_(Clock::now() + group.deadline),
      addresses_(group.size) {
  if (!bell_.is_open()) throw Error("cannot join a group of workers: " + std::generic_category().message(errno));
  addresses_[parent_of(group.rank)] = group.parent;
  const auto linked = [this](int rank, std::shared_ptr<Link> link) {
    post([this, rank, link = std::move(link)] {
      if (!line_) return;
      Peer& peer = peers_.try_emplace(rank, rank).first->second;
      if (!peer.link) peer.link = link;
    });
  };
  const auto failed = [this](Failure failure) { post([this, failure = std::move(failure)] { fail(failure); }); };
  line_ = connector.open(group, {linked, failed});
  thread_ = std::thread([this] { serve(); });
}

void Mesh::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (!std::exchange(asleep_, false)) return;
  lock.unlock();
  eventfd_write(bell_.number(), 1);
}

void Mesh::formed(std::vector<std::string> addresses) {
  addresses_ = std::move(addresses);
  deadline_.reset();
}

void Mesh::run(Schedule schedule, Communicator::Completion done) {
  schedule_ = std::move(schedule);
  done_ = std::move(done);
  if (failure_) return;
  finished_.assign(schedule_.messages.size(), false);
  for (std::size_t number = 0; const Message& message : schedule_.messages) {
    const auto [entry, is_new] = peers_.try_emplace(message.peer, message.peer);
    Peer& peer = entry->second;
    if (is_new) line_->request(peer.rank, addresses_[peer.rank]);
    if (peer.out.due.empty() && peer.in.due.empty()) busy_.push_back(&peer);
    (message.action == Message::Action::send ? peer.out : peer.in).due.push_back(number++);
  }
}

void Mesh::close() {
  done_ = nullptr;
  line_.reset();
  busy_.clear();
  peers_.clear();
}

void Mesh::join() {
  post([this] { ending_ = true; });
  thread_.join();
}

void Mesh::serve() {
  for (Patience patience; true;) {
    bool worked = run_tasks();
    worked |= pump();
    if (done_ && busy_.empty()) {
      std::exchange(done_, nullptr)(failure_);
      worked = true;
    }
    if (worked) {
      patience.renew();
    } else if (ending_) {
      return;
    } else if (busy_.empty() || !patience.lasts()) {
      sleep();
    }
  }
}

bool Mesh::run_tasks() {
  std::vector<std::function<void()>> tasks;
  {
    const std::scoped_lock lock(mutex_);
    tasks.swap(tasks_);
    asleep_ = false;
  }
  for (const auto& task : tasks) task();
  return !tasks.empty();
}

/// Gives each link one turn each way, and says whether anything moved.
bool Mesh::pump() {
  bool moved = false;
  for (Peer* const peer : busy_) {
    if (!peer->link) continue;
    try {
      moved |= pump(*peer->link, peer->out);
      moved |= pump(*peer->link, peer->in);
    } catch (const Link::Broken& broken) {
      fail({fmt::format("the link to {} broke: {}", name(*peer), broken.what()), peer->rank});
      return true;
    } catch (const Link::Unexpected& unexpected) {
      fail({fmt::format("{} {}", name(*peer), unexpected.what()), peer->rank});
      return true;
    }
  }
  std::erase_if(busy_, [](const Peer* peer) { return peer->out.due.empty() && peer->in.due.empty(); });
  return moved;
}

bool Mesh::pump(Link& link, Lane& lane) {
  lane.waiting = false;
  if (lane.due.empty()) return false;
  const Message& message = schedule_.messages[lane.due.front()];
  const bool sends = message.action == Message::Action::send;
  const bool held = message.after && !finished_[*message.after];
  if (sends && held) return false;
  if (!lane.head) {
    perform(message.local_step);
    lane.head = frame_head(schedule_.operation, message);
  }
  const Link::Progress progress = sends ? link.send(*lane.head, message) : link.receive(*lane.head, message, held);
  lane.waiting = progress == Link::Progress::waiting;
  if (progress != Link::Progress::done) return progress == Link::Progress::moving;
  finished_[lane.due.front()] = true;
  lane.due.pop_front();
  lane.head.reset();
  return true;
}

/// Until there is a task, a link can move, or the deadline has come.
void Mesh::sleep() {
  std::vector<Link*> links;
  std::vector<pollfd> alarms;
  for (const Peer* const peer : busy_) {
    if (!peer->out.waiting && !peer->in.waiting) continue;
    links.push_back(peer->link.get());
    const Link::Alarm alarm = peer->link->set_alarm({.room = peer->out.waiting, .data = peer->in.waiting});
    alarms.push_back({alarm.descriptor, alarm.events});
  }
  alarms.push_back({bell_.number(), POLLIN});
  if (!pump() && fall_asleep() && poll(alarms.data(), alarms.size(), milliseconds_left()) == 0) miss_deadline();
  for (std::size_t i = 0; i < links.size(); ++i) links[i]->clear_alarm(alarms[i].revents != 0);
  if (eventfd_t rings = 0; alarms.back().revents != 0) eventfd_read(bell_.number(), &rings);
}

/// Unless a task has come.
bool Mesh::fall_asleep() {
  const std::scoped_lock lock(mutex_);
  return asleep_ = tasks_.empty();
}

/// For poll(), where -1 is for ever.
int Mesh::milliseconds_left() const {
  if (!deadline_ || busy_.empty()) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

void Mesh::miss_deadline() {
  const auto absent = std::ranges::find_if(busy_, [](const Peer* peer) { return !peer->link; });
  if (absent == busy_.end()) return fail({fmt::format("the group did not form within {} ms", time_to_form_.count())});
  fail({fmt::format("{} did not answer within {} ms", name(**absent), time_to_form_.count()), (*absent)->rank});
}

void Mesh::fail(Failure failure) {
  if (!failure_) failure_ = std::move(failure);
  busy_.clear();
}

std::string Mesh::name(const Peer& peer) const {
  const std::string& address = addresses_[peer.rank];
  return fmt::format("rank {}{}{}", peer.rank, address.empty() ? "" : " at ", address);
}

}  // namespace troupe::collective::tcp
