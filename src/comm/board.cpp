#include "comm/board.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "support/settings.h"

namespace einforge::comm {
namespace {

size_t bytes_for(int ranks) { return sizeof(Board::Slot) * 2 * ranks; }

void* map(const std::string& name, size_t bytes, bool creates) {
  const int file = shm_open(name.c_str(), creates ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, 0600);
  if (file < 0) return nullptr;
  // Otherwise a full /dev/shm would show only later, as a SIGBUS.
  const bool has_room = !creates || posix_fallocate(file, 0, static_cast<off_t>(bytes)) == 0;
  void* memory =
      has_room ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  return memory == MAP_FAILED ? nullptr : memory;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

/// Spins for a rank that is about to come, yields to one that shares this core, and sleeps for one
/// that is busy with something else.
void wait_for(const std::atomic<uint64_t>& step, uint64_t wanted, const Mpi& mpi) {
  using namespace std::chrono_literals;
  const auto has_come = [&] { return step.load(std::memory_order_acquire) >= wanted; };
  for (int spin = 0; spin < 400; ++spin) {
    if (has_come()) return;
    relax();
  }
  for (const auto start = std::chrono::steady_clock::now(); !has_come();) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 1ms) mpi.make_progress();
    if (waited < 20ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 200, 1ms));
    }
  }
}

}  // namespace

std::unique_ptr<Board> Board::open(const Mpi& mpi) {
  std::random_device random;
  std::array<unsigned, 4> key{random(), random(), random(), random()};
  const auto name = [&] { return fmt::format("/einforge-{:08x}", fmt::join(key, "")); };
  const bool is_first = mpi.rank() == 0;
  void* memory = is_first ? map(name(), bytes_for(mpi.size()), true) : nullptr;
  mpi.broadcast(key.data(), sizeof key, 0);
  if (!is_first) memory = map(name(), bytes_for(mpi.size()), false);
  std::unique_ptr<Board> board;
  if (memory != nullptr) board.reset(new Board(static_cast<Slot*>(memory), mpi));

  const char has_it = board && settings::wants_shared_memory() ? 1 : 0;
  std::vector<char> all(mpi.size());
  mpi.allgather(&has_it, all.data(), 1);
  if (is_first) shm_unlink(name().c_str());
  if (std::ranges::count(all, 0) > 0) return nullptr;
  return board;
}

Board::~Board() { munmap(slots_, bytes_for(mpi_.size())); }

void Board::step() {
  ++steps_;
  slot(mpi_.rank()).step.store(steps_, std::memory_order_release);
  for (int rank = 0; rank < mpi_.size(); ++rank) wait_for(slot(rank).step, steps_, mpi_);
}

}  // namespace einforge::comm
