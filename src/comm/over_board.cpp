// A tensor goes through the board in chunks that stay in the caches. Each rank reads all the copies
// of a chunk; or, with many ranks, each combines one share and then reads the others' results.

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "comm/transport.h"

namespace einforge::comm {
namespace {

constexpr int64_t kChunkBytes = int64_t{64} << 10;

std::byte* at(void* start, int64_t bytes) { return static_cast<std::byte*>(start) + bytes; }

class Exchange {
 public:
  explicit Exchange(const Transfer& transfer)
      : transfer_(transfer),
        board_(*transfer.world.board()),
        elements_(transfer.staging.elements()),
        parts_(transfer.world.size()) {}

  /// Whether reading every rank's copy costs more than a second step.
  [[nodiscard]] bool shares_work() const {
    constexpr int64_t kStepBytes = 8 << 10;
    return (std::ssize(parts_) - 2) * transfer_.bytes() > kStepBytes;
  }

  /// Every rank's copy of `count` elements from `first` on.
  std::span<void* const> post(int64_t first, int64_t count) {
    std::memcpy(board_.own().data, at(transfer_.from, elements_.bytes(first)),
                elements_.bytes(count));
    first == 0 ? transfer_.world.agree(transfer_.note) : board_.step();
    for (size_t rank = 0; rank < parts_.size(); ++rank)
      parts_[rank] = board_.slot(static_cast<int>(rank)).data;
    return parts_;
  }

  /// Combines what was posted last, in shares.
  void share_work(const Combination& combine, void* result, int64_t count) {
    constexpr int64_t kAlignment = 64;
    const auto ranks = std::ssize(parts_);
    const int64_t share = (count + (ranks * kAlignment) - 1) / (ranks * kAlignment) * kAlignment;
    const auto start = [&](int64_t rank) { return std::min(rank * share, count); };
    const int own = transfer_.world.rank();
    for (void*& part : parts_) part = at(part, elements_.bytes(start(own)));
    combine(parts_, board_.own().data, start(own + 1) - start(own));
    board_.step();
    for (int rank = 0; rank < ranks; ++rank) {
      std::memcpy(at(result, elements_.bytes(start(rank))), board_.slot(rank).data,
                  elements_.bytes(start(rank + 1) - start(rank)));
    }
  }

 private:
  Transfer transfer_;
  Board& board_;
  Elements elements_;
  std::vector<void*> parts_;
};

}  // namespace

Run over_board(const Transfer& transfer) {
  const Elements elements = transfer.staging.elements();
  return [=, exchange = Exchange(transfer),
          combine = Combination(elements, transfer.note.op, transfer.world.size())]() mutable {
    const int64_t chunk = kChunkBytes / elements.bytes(1);
    for (int64_t first = 0; first < transfer.count; first += chunk) {
      const int64_t count = std::min(chunk, transfer.count - first);
      void* result = at(transfer.to, elements.bytes(first));
      const auto parts = exchange.post(first, count);
      exchange.shares_work() ? exchange.share_work(combine, result, count)
                             : combine(parts, result, count);
    }
  };
}

Run over_board(const Transfer& transfer, int64_t width, const Norm::Rows& rows) {
  const Elements elements = transfer.staging.elements();
  const int ranks = transfer.world.size();
  const int64_t chunk = std::max<int64_t>(kChunkBytes / elements.bytes(width), 1);
  Exchange exchange(transfer);
  std::optional<Combination> combine;
  void* sums = nullptr;
  if (exchange.shares_work()) {
    combine.emplace(elements, Op::Sum, ranks);
    sums = transfer.staging.scratch(chunk * width);
  }
  const Norm norm(elements, "cpu", combine ? 1 : ranks, width, transfer.note.setting);
  return [=, exchange = std::move(exchange)]() mutable {
    for (int64_t row = 0; row < rows.count; row += chunk) {
      const int64_t count = std::min(chunk, rows.count - row);
      const int64_t offset = elements.bytes(row * width);
      const auto parts = exchange.post(row * width, count * width);
      if (combine) exchange.share_work(*combine, sums, count * width);
      norm(combine ? std::span(&sums, 1) : parts,
           {at(rows.residual, offset), rows.weight, at(rows.y, offset), at(rows.h, offset), count});
    }
  };
}

}  // namespace einforge::comm
