#include "collective/parts.hpp"

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::collective {

std::vector<Range> even_parts(std::int64_t size, int count, std::int64_t grain) {
  const std::int64_t grains = (size + grain - 1) / grain;
  const auto border = [&](int part) { return std::min(size, grains * part / count * grain); };
  std::vector<Range> parts(count);
  for (int part = 0; part < count; ++part) parts[part] = {border(part), border(part + 1)};
  return parts;
}

void all_reduce(Communicator& communicator, std::span<float> data, std::int64_t roundable) {
  detail::ensure(roundable >= 0 && roundable <= std::ssize(data), "what may be rounded lies in the data");
  if (roundable > 0) communicator.all_reduce_rounded(data.first(roundable));
  if (roundable < std::ssize(data)) communicator.all_reduce(data.subspan(roundable));
}

void reduce_scatter(Communicator& communicator, std::span<float> data, std::vector<Range> parts,
                    std::int64_t roundable) {
  detail::ensure(roundable >= 0 && roundable <= std::ssize(data), "what may be rounded lies in the data");
  std::vector<Range> rounded;
  rounded.reserve(parts.size());
  for (Range& part : parts) {
    rounded.push_back({std::min(part.begin, roundable), std::min(part.end, roundable)});
    part = {std::max(part.begin, roundable), std::max(part.end, roundable)};
  }
  if (roundable > 0) communicator.reduce_scatter_rounded(data.first(roundable), std::move(rounded));
  if (roundable < std::ssize(data)) communicator.reduce_scatter(data, std::move(parts));
}

void check_group(const Group& group) {
  detail::ensure(group.rank >= 0 && group.rank < group.size, "a rank lies within its group");
}

void check_rank(const Communicator& communicator, int rank) {
  detail::ensure(rank >= 0 && rank < communicator.size(), "a rank lies within its group");
}

void check_parts(const Communicator& communicator, std::span<const float> data, std::span<const Range> parts) {
  detail::ensure(std::ssize(parts) == communicator.size(), "there is one part a rank");
  for (const Range part : parts) {
    detail::ensure(part.begin >= 0 && part.begin <= part.end && part.end <= std::ssize(data), "parts lie in the data");
  }
}

void settle_local_transfers(Communicator& communicator, std::vector<Communicator::Transfer>& sends,
                            std::vector<Communicator::Transfer>& receives) {
  const auto take_local = [&](std::vector<Communicator::Transfer>& transfers) {
    std::vector<std::span<float>> local;
    std::erase_if(transfers, [&](const Communicator::Transfer& transfer) {
      check_rank(communicator, transfer.peer);
      if (transfer.peer == communicator.rank() && !transfer.data.empty()) local.push_back(transfer.data);
      return transfer.peer == communicator.rank() || transfer.data.empty();
    });
    return local;
  };
  const auto from = take_local(sends);
  const auto into = take_local(receives);
  detail::ensure(from.size() == into.size(), "a rank receives what it sends to itself");
  for (std::size_t i = 0; i < from.size(); ++i) communicator.copy(into[i], from[i]);
}

}  // namespace troupe::collective
