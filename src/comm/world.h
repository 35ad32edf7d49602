#pragma once

// The ranks, and their agreement before each collective.

#include <memory>
#include <mutex>
#include <string>

#include "comm/board.h"
#include "comm/mpi.h"
#include "comm/note.h"

namespace einforge::comm {

class World {
 public:
  /// The first call is a collective.
  static World& get();

  [[nodiscard]] int rank() const { return mpi_ ? mpi_->rank() : 0; }
  [[nodiscard]] int size() const { return mpi_ ? mpi_->size() : 1; }
  /// Only where there are several ranks.
  [[nodiscard]] const Mpi& mpi() const { return *mpi_; }
  /// Null unless there are several, and all on one host.
  [[nodiscard]] Board* board() const { return board_.get(); }

  /// Held for a whole collective. Refuses once a rank has exited, and in a forked process.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn();

  /// Throws on every rank unless all have the same note. With a board this is one step of it, so
  /// data can come along.
  void agree(const Note& note);

 private:
  World();
  static void leave();

  std::unique_ptr<Mpi> mpi_;
  std::unique_ptr<Board> board_;
  std::mutex mutex_;
  std::string ended_;  ///< Why there can be no more collectives.
};

}  // namespace einforge::comm
