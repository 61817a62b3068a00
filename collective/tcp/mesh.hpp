#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "collective/tcp/connector.hpp"
#include "collective/tcp/link.hpp"
#include "collective/tcp/schedule.hpp"

namespace troupe::collective::tcp {

/// One rank's links to its group, with a thread that moves data over them. A link is made when it is first needed, so
/// most ranks have about log2(size). But for `post` and `join`, all is called on that thread.
class Mesh {
 public:
  Mesh(Connector& connector, const Group& group);

  void post(std::function<void()> task);

  /// Ends the group's deadline. Until now only the parent's address was known.
  void formed(std::vector<std::string> addresses);

  /// Carries out one schedule at a time. After a failure it touches no memory again, but leaves its links open: closing
  /// them would make healthy peers blame one another.
  void run(Schedule schedule, Communicator::Completion done);

  /// Ends all links. It touches no memory again, and does not report the schedule that was running.
  void close();

  /// Waits for what has been posted, which must include `close`, and ends the thread. Call it before the destructor.
  void join();

 private:
  using Clock = std::chrono::steady_clock;

  /// What is due in one direction of a link.
  struct Lane {
    std::deque<std::size_t> due;    ///< Numbers of messages.
    std::optional<FrameHead> head;  ///< Of the first.
    bool waiting = false;           ///< For the peer, when it was last tried.
  };

  struct Peer {
    int rank = 0;
    std::shared_ptr<Link> link;  ///< Null until it has been made.
    Lane out;
    Lane in;
  };

  void serve();
  bool run_tasks();
  bool pump();
  bool pump(Link& link, Lane& lane);
  void sleep();
  bool fall_asleep();
  int milliseconds_left() const;
  void miss_deadline();
  void fail(Failure failure);
  std::string name(const Peer& peer) const;

  detail::Descriptor bell_;  ///< Wakes the thread for a task.
  std::mutex mutex_;         ///< For the next two.
  std::vector<std::function<void()>> tasks_;
  bool asleep_ = false;

  bool ending_ = false;
  std::chrono::milliseconds time_to_form_;
  std::optional<Clock::time_point> deadline_;
  std::vector<std::string> addresses_;
  std::map<int, Peer> peers_;
  std::unique_ptr<Connector::Line> line_;  ///< Null once closed.
  std::optional<Failure> failure_;         ///< Kept, since a link that a peer makes may fail between schedules.

  Schedule schedule_;
  std::vector<bool> finished_;  ///< By message.
  std::vector<Peer*> busy_;     ///< Those with messages due.
  Communicator::Completion done_;

  std::thread thread_;
};

}  // namespace troupe::collective::tcp
