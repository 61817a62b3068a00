#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "actors/runtime/address.hpp"
#include "actors/runtime/endpoint.hpp"
#include "actors/runtime/outcome.hpp"
#include "monitoring/readings.hpp"
#include "run/bytes.hpp"
#include "run/disk.hpp"

namespace troupe::actors {

using namespace monitoring;
using namespace run;

/// Runs work one piece at a time; what is posted, in order. Any thread may give it work.
class Strand {
 public:
  virtual ~Strand() = default;
  virtual void post(std::function<void()> work) = 0;
  virtual void post_after(Duration delay, std::function<void()> work) = 0;
};

/// What a strand runs on.
enum class Thread : std::uint8_t {
  shared,  ///< The thread that serves the links, which nothing may block.
  own,     ///< A thread of its own, for work that waits on a device or a disk.
};

/// A private, ordered stream of frames between two processes that know the same token. Any thread may use it.
class Link {
 public:
  /// A peer that announces a larger frame is cut off.
  static constexpr std::size_t max_frame = std::size_t{4} << 20;

  virtual ~Link() = default;

  virtual void send(Bytes frame) = 0;

  /// Drops what has not been sent yet. The peer is told; this end's owner is not.
  virtual void close() = 0;
};

struct LinkOpened {
  std::shared_ptr<Link> link;
  std::string local_host;  ///< This end's IP address.
};

struct LinkReceived {
  std::shared_ptr<Link> link;
  Bytes frame;
};

struct LinkClosed {
  std::shared_ptr<Link> link;
  std::string cause;
  bool wrong_token = false;
};

using LinkOwner = Address<LinkOpened, LinkReceived, LinkClosed>;

/// A bound port, which must outlive its use.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual Endpoint endpoint() const = 0;

  /// Starts to accept links. The owner hears only of those whose peers have shown the token.
  virtual void accept(LinkOwner owner) = 0;
};

/// A process that this one has spawned. It dies with its handle, and with this process.
class Child {
 public:
  virtual ~Child() = default;
  virtual int pid() const = 0;
  virtual void kill() = 0;
};

struct ChildExited {
  int pid = 0;
  std::string signal;  ///< The one that killed it, such as "SIGKILL"; empty if it exited.
  int status = 0;
  std::string last_words;  ///< The message of its outcome, if it got that far.
};

/// Where people read what goes on. It drops lines rather than wait for a reader.
class Console {
 public:
  virtual ~Console() = default;
  virtual void say(std::string_view line) = 0;
  virtual void warn(std::string_view line) = 0;

  /// A line that makes the last such line obsolete, so that it may be left out. It is, while there is a `screen`.
  virtual void progress(std::string_view line) = 0;

  /// The room for a live view, if somebody is looking at a terminal that can show one.
  virtual std::optional<Screen> screen() = 0;

  /// Keeps these rows, which must fit the screen, below the lines until the next call. An empty view erases the last.
  virtual void show(std::string_view view) = 0;
};

/// Asks the driver, which may block. Nothing if that does not know the GPU.
using GpuMeter = std::function<std::optional<GpuReading>()>;

/// All that the actors of one process know of the world, so that a simulator can stand in for it. Any thread may call
/// it, but only the shared one may listen and spawn.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Time now() const = 0;
  virtual double unix_time() const = 0;
  virtual std::string host() const = 0;
  virtual int pid() const = 0;

  /// The bytes of this process that are in the machine's memory.
  virtual std::uint64_t memory() const = 0;

  /// For the device with this identity. Empty if there is no GPU to read.
  virtual GpuMeter gpu_meter(const std::string& identity) = 0;

  /// 128 bits that nobody can guess, in hexadecimal.
  virtual std::string secret() = 0;

  virtual std::unique_ptr<Strand> make_strand(Thread thread) = 0;

  /// Throws an InputError if the port cannot be had.
  virtual std::unique_ptr<Listener> listen(const Endpoint& endpoint, const std::string& token) = 0;

  /// The owner then hears that the link has opened or closed, and closes it if that takes too long.
  virtual std::shared_ptr<Link> dial(const Endpoint& endpoint, const std::string& token, LinkOwner owner) = 0;

  /// Starts this same executable as a worker, and hands it `worker_config`.
  virtual std::unique_ptr<Child> spawn_worker(const Bytes& worker_config, Address<ChildExited> parent) = 0;

  virtual Disk& disk() = 0;
  virtual Console& console() = 0;

  /// The last supervisor: the first outcome that it gets ends the process.
  virtual Address<Outcome> root() = 0;
};

}  // namespace troupe::actors
