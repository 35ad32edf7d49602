#include "comm/world.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/error.h"
#include "support/settings.h"

namespace einforge::comm {

World& World::get() {
  static World& world = *new World;
  return world;
}

World::World() {
  settings::validate();
  mpi_ = Mpi::join(leave);
  if (size() == 1) return;
  board_ = Board::open(*mpi_);
  pthread_atfork(nullptr, nullptr, [] { get().ended_ = "a process that was forked is no rank"; });
}

/// The others then throw, where they would have waited for this rank for ever.
void World::leave() {
  World& world = get();
  // A thread that is still in a collective has told the others something else.
  const std::unique_lock lock(world.mutex_, std::try_to_lock);
  if (!lock || !world.ended_.empty()) return;
  try {
    world.agree({.call = Call::Exit});
    world.ended_ = "MPI has been finalised";
  } catch (const Error& problem) {
    world.ended_ = problem.what();
  }
}

std::unique_lock<std::mutex> World::take_turn() {
  std::unique_lock lock(mutex_);
  if (!ended_.empty()) throw Error(ended_);
  return lock;
}

void World::agree(const Note& note) {
  const auto agrees = [&](const Note& other) { return note.agrees_with(other); };
  std::vector<Note> notes;
  if (board_) {
    std::memcpy(static_cast<void*>(&board_->own().note), &note, note.used_bytes());
    board_->step();
    int agreeing = 0;
    while (agreeing < size() && agrees(board_->slot(agreeing).note)) ++agreeing;
    if (agreeing == size()) return;
    for (int rank = 0; rank < size(); ++rank) notes.push_back(board_->slot(rank).note);
  } else {
    notes.resize(size(), note);
    if (size() > 1) mpi_->allgather(&note, notes.data(), sizeof note);
    if (std::ranges::all_of(notes, agrees)) return;
  }
  const std::string reason = disagreement(notes);
  if (std::ranges::count(notes, Call::Exit, &Note::call) > 0) ended_ = reason;
  throw Error(reason);
}

}  // namespace einforge::comm
