#pragma once

#include "collective/tcp/connector.hpp"
#include "collective/tcp/schedule.hpp"
#include "collective/tcp/shared_memory.hpp"

namespace troupe::collective::tcp {

/// How a rank finds its place in a new group. An all-gather tells it everybody's address. If all are on one host, a
/// second tells whether all could open the shared buffers that rank 0 has offered.
class Forming {
 public:
  static constexpr int stages = 2 * std::tuple_size_v<AddressExchange>;

  Forming(const Group& group, const std::string& address, bool shares_memory);

  int size() const { return static_cast<int>(cards_.size()); }

  /// To be carried out before the next stage is planned.
  Schedule plan(int stage);

  /// After the last stage. The seat refers to this object.
  Seat take_seat();
  std::vector<std::string> addresses() const;

 private:
  struct Card {
    Offer shared_buffers;                           ///< Those that the rank has.
    std::array<char, longest_address + 1> address;  ///< And then zeros.
  };

  bool on_one_host() const;
  void open_shared_buffers();

  int rank_;
  bool shares_memory_;
  std::vector<Card> cards_;
  AddressExchange address_exchange_;
  std::vector<int> ring_;
  std::unique_ptr<SharedMemory> shared_buffers_;
  std::array<std::byte, 1> token_{};
};

}  // namespace troupe::collective::tcp
