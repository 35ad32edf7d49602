#include "aot/resources.h"

#include <cstdint>

#include "aot/launches.h"
#include "aot/statuses.h"

namespace einforge::aot {
namespace {

using codegen::at;
using codegen::Glue;
using codegen::kWordBytes;
using codegen::Word;
using codegen::Words;

/// A larger block goes back to the system, so that one great call does not pin it for ever.
constexpr int64_t kMostBytesKept = int64_t{512} << 20;

/// Variables that hold libgomp's functions. It is found on loading and not linked, so that the
/// library also loads where there is none.
struct OpenMp {
  explicit OpenMp(Glue& glue)
      : parallel(glue.variable()),
        most(glue.variable()),
        team_size(glue.variable()),
        rank(glue.variable()),
        pause(glue.variable()) {
    // A child of fork would wait for ever on workers that only its parent has.
    const Word dismiss = glue.function("dismiss_workers", 0, [&](Words) {
      constexpr int64_t kSoftPause = 1;
      glue.call(glue.load(pause), {kSoftPause});
    });
    glue.at_load([&] {
      constexpr int64_t kBindNow = 2;
      const Word library = glue.call(glue.import("dlopen"), {glue.text("libgomp.so.1"), kBindNow});
      glue.give_if(library == 0, 0);
      const auto find = [&](Word variable, const char* name) {
        const Word address = glue.call(glue.import("dlsym"), {library, glue.text(name)});
        glue.give_if(address == 0, 0);
        glue.store(variable, address);
      };
      find(pause, "omp_pause_resource_all");
      find(parallel, "GOMP_parallel");
      find(team_size, "omp_get_num_threads");
      find(rank, "omp_get_thread_num");
      find(most, "omp_get_max_threads");  // Last, since it stands for all.
      glue.call(glue.import("pthread_atfork"), {dismiss, 0, 0});
    });
  }

  Word parallel, most, team_size, rank, pause;
};

Word define_find_threads(Glue& glue) {
  const OpenMp openmp(glue);
  const auto ask = [&](Word variable) { return glue.from_int(glue.call(glue.load(variable), {})); };
  // The team may be smaller than was asked.
  const Word member = glue.function("member", 1, [&](Words given) {
    const auto field = [&](int64_t position) { return glue.load(at(given[0], position)); };
    const Word rank = ask(openmp.rank);
    const Word step = ask(openmp.team_size);
    glue.repeat((field(0) - rank + step - 1) / step,
                [&](Word i) { glue.call(field(1), {field(2), rank + (i * step)}); });
  });
  // It asks for the whole team whatever the count: libgomp ends the workers that a team omits.
  const Word parallel_for = glue.function("parallel_for", 4, [&](Words given) {
    glue.call(glue.load(openmp.parallel),
              {member, glue.local({given[1], given[2], given[3]}), given[0], 0});
  });
  return glue.function("find_threads", 1, [&](Words given) {
    glue.store(at(given[0], kWorkers), 1);
    glue.store(at(given[0], kParallelFor), parallel_for);
    glue.when(glue.load(openmp.most), [&] {
      const Word workers = min(ask(openmp.most), kMostWorkers);
      glue.store(at(given[0], kWorkers), workers);
      glue.store(at(given[0], kContext), workers);
    });
  });
}

}  // namespace

Resources define_resources(Glue& glue) {
  // One block stays mapped between calls. Its first word is its size.
  const Word kept = glue.variable();
  const auto free = [&](Word block) { glue.call(glue.import("free"), {block}); };
  glue.at_unload([&] { free(glue.atomic_exchange(kept, 0)); });
  const Word borrow = glue.function("borrow", 1, [&](Words given) {
    const Word old = glue.atomic_exchange(kept, 0);
    glue.when(old, [&] { glue.give_if(glue.load(old) >= given[0], old + kWordBytes); });
    free(old);
    const Word block = glue.call(glue.import("malloc"), {given[0] + kWordBytes});
    glue.give_if(block == 0, 0);
    glue.store(block, given[0]);
    glue.give(block + kWordBytes);
  });
  const Word give_back = glue.function("give_back", 1, [&](Words given) {
    const Word block = given[0] - kWordBytes;
    glue.when(glue.load(block) > kMostBytesKept, [&] {
      free(block);
      glue.give(0);
    });
    free(glue.atomic_exchange(kept, block));
  });
  return {define_find_threads(glue), borrow, give_back};
}

}  // namespace einforge::aot
