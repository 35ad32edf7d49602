#include "aot/launches.h"

#include <algorithm>
#include <limits>
#include <string>

#include "runtime/memory.h"
#include "support/error.h"
#include "support/limits.h"

namespace einforge::aot {
namespace {

using codegen::at;
using codegen::Glue;
using codegen::kWordBytes;
using codegen::Word;
using codegen::Words;
using runtime::kCacheLine;
using runtime::kPage;

constexpr int64_t kChunksPerWorker = 8;
/// Whose tasks a worker tries: its own, and then those of a few others.
constexpr int64_t kMostOwners = 17;
/// A worker's region starts with the count of its chunks that are taken, on lines of its own.
constexpr int64_t kClaimsBytes = 2 * kCacheLine;
/// Code reaches its data by offsets of 32 bits, and the app needs some of that range too.
constexpr int64_t kMostConstantBytes = int64_t{1536} << 20;

/// The words that describe one launch to its workers.
enum JobField : uint8_t {
  kFunction,
  kTasks,
  kScalars,
  kBufferCount,
  kBuffers,  ///< For each: worker 0's address, and the step to the next worker's.
  kRegions,
  kRegionBytes,
  kTeam,  ///< How many workers there are.
  kFault,
  kFailure,  ///< The first result of the function that is not 0.
};

Word round_up(Word bytes, Word power_of_two) {
  return (bytes + (power_of_two - 1)) & (0 - power_of_two);
}

/// The workspace is the shared blocks, then a region for each worker: its claims, the addresses of
/// the buffers of the launch that it is running, and that launch's private blocks.
class Layout {
 public:
  Layout(Glue& glue, const Branch& branch, Word sizes, Word workers)
      : glue_(glue), variables_(branch.sizes) {
    for (int64_t i = 0; i < std::ssize(variables_); ++i) sizes_.push_back(glue.load(at(sizes, i)));
    const ir::Phase& phase = branch.program.run;
    shared_offsets = place(phase.shared_bytes, shared_bytes);
    Word is_parallel = 0;
    for (const ir::Launch& launch : phase.launches) {
      Step& step = steps.emplace_back();
      step.tasks = value_of(launch.tasks);
      const Word too_large_before = too_large;
      too_large = step.tasks > std::numeric_limits<int64_t>::max() / kChunksPerWorker;
      for (const ir::Expr& scalar : launch.scalars) step.scalars.push_back(value_of(scalar));
      Word end = round_up(kClaimsBytes + (std::ssize(launch.buffers) * kWordBytes), kCacheLine);
      step.private_offsets = place(launch.private_bytes, end);
      // Nothing is asked of a launch that does not run.
      too_large = too_large_before | (too_large & (step.tasks > 0));
      region_bytes = max(region_bytes, glue.select(step.tasks > 0, end, 0));
      if (launch.parallel) is_parallel = is_parallel | (step.tasks > 1);
    }
    team = glue.select(is_parallel, workers, 1);
    // Whole pages, at whose ends prefetchers stop, keep workers from taking each other's lines.
    alignment = glue.select(team > 1, kPage, kCacheLine);
    shared_bytes = round_up(shared_bytes, alignment);
    region_bytes = round_up(region_bytes, alignment);
  }

  /// With room to align the start.
  [[nodiscard]] Word bytes() const { return alignment + shared_bytes + (region_bytes * team); }

  struct Step {
    Word tasks;
    std::vector<Word> scalars, private_offsets;
  };

  std::vector<Step> steps;
  std::vector<Word> shared_offsets;
  Word shared_bytes, region_bytes, team, alignment, too_large;

 private:
  Word value_of(const ir::Expr& e) {
    const auto [value, overflowed] = glue_.evaluate(e, variables_, sizes_);
    too_large = too_large | overflowed;
    return value;
  }

  std::vector<Word> place(const ir::Exprs& blocks, Word& end) {
    std::vector<Word> offsets;
    for (const ir::Expr& block : blocks) {
      offsets.push_back(end);
      const Word wanted = value_of(block);
      too_large = too_large | (wanted > kMaxTensorBytes - end);
      const Word size = round_up(min(max(wanted, 0), kMaxTensorBytes), kCacheLine);
      // Blocks a multiple of a page apart would fight over cache sets.
      const Word is_round = (size > 0) & ((size & ((kPage / 4) - 1)) == 0);
      end = end + size + glue_.select(is_round, 5 * kCacheLine, 0);
    }
    return offsets;
  }

  Glue& glue_;
  const ir::Exprs& variables_;
  std::vector<Word> sizes_;
};

/// Code that reads a job.
struct Job {
  Glue& glue;
  Word address;

  Word operator[](JobField field) const { return glue.load(at(address, field)); }

  [[nodiscard]] Word region(Word worker) const {
    return (*this)[kRegions] + (worker * (*this)[kRegionBytes]);
  }

  [[nodiscard]] Word locate_buffers(Word worker) const {
    const Word table = region(worker) + kClaimsBytes;
    glue.repeat((*this)[kBufferCount], [&](Word i) {
      const Word pair = at((*this)[kBuffers], i * 2);
      glue.store(at(table, i), glue.load(pair) + (worker * glue.load(at(pair, 1))));
    });
    return table;
  }

  void run_tasks(Word buffers, Word begin, Word end) const {
    const Word fault = glue.local(2);
    const Word status = glue.from_int(
        glue.call((*this)[kFunction], {buffers, (*this)[kScalars], begin, end, fault}));
    glue.when(status, [&] {
      const Word report = (*this)[kFault];
      glue.when(glue.atomic_exchange(at(report, kFaultIsSet), 1) == 0, [&] {
        glue.store(at(report, kFaultIndex), glue.load(fault));
        glue.store(at(report, kFaultExtent), glue.load(at(fault, 1)));
        glue.store(at(address, kFailure), status);
      });
    });
  }
};

/// (job*, worker). A worker owns the same tasks on every call, so their data stays in its cache.
/// When it has done them it helps others, and it waits for none: the callback may run it late.
Word define_worker(Glue& glue) {
  return glue.function("worker", 2, [&](Words given) {
    const Job job{glue, given[0]};
    const Word buffers = job.locate_buffers(given[1]);
    const Word team = job[kTeam];
    const Word share = job[kTasks] / team;
    const Word extra = job[kTasks] - (share * team);
    glue.repeat(min(team, kMostOwners), [&](Word k) {
      const Word next = given[1] + k;
      const Word owner = glue.select(next < team, next, next - team);
      const Word first = (owner * share) + min(owner, extra);
      const Word count = share + (owner < extra);
      const Word chunks = min(count, kChunksPerWorker);
      glue.loop([&] {
        glue.give_if(glue.atomic_load(at(job[kFault], kFaultIsSet)), 0);
        const Word chunk = glue.atomic_add(job.region(owner), 1);
        glue.when(chunk < chunks, [&] {
          job.run_tasks(buffers, first + (chunk * count / chunks),
                        first + ((chunk + 1) * count / chunks));
        });
        return chunk + 1 < chunks;
      });
    });
  });
}

/// (job*, threads*) -> the job's kFailure.
Word define_launch(Glue& glue) {
  const Word worker = define_worker(glue);
  return glue.function("launch", 2, [&](Words given) {
    const Job job{glue, given[0]};
    const Word team = job[kTeam];
    glue.when(team == 1, [&] { job.run_tasks(job.locate_buffers(0), 0, job[kTasks]); });
    glue.when(team > 1, [&] {
      glue.repeat(team, [&](Word i) { glue.store(job.region(i), 0); });
      glue.call(glue.load(at(given[1], kParallelFor)),
                {glue.load(at(given[1], kContext)), team, worker, job.address});
    });
    glue.give(job[kFailure]);
  });
}

}  // namespace

Launches::Launches(Glue& glue, ProgramStatuses& statuses)
    : glue_(glue), statuses_(statuses), launch_(define_launch(glue)) {}

Word Launches::constant(const Branch& branch, int number) {
  const std::string_view bytes(static_cast<const char*>(branch.constants->addresses()[number]),
                               branch.program.constant_bytes[number]);
  const auto [entry, is_new] = constants_.try_emplace(bytes);
  if (!is_new) return entry->second;
  constant_bytes_ += std::ssize(bytes);
  if (constant_bytes_ > kMostConstantBytes) {
    fail("a library holds at most {} bytes of constants: pass the largest as inputs",
         kMostConstantBytes);
  }
  return entry->second = glue_.data(bytes);
}

Word Launches::define_measure(const Branch& branch) {
  return glue_.function("measure", 2, [&](Words given) {
    const Layout layout(glue_, branch, given[0], given[1]);
    glue_.give(glue_.select(layout.too_large, -1, layout.bytes()));
  });
}

Word Launches::define_run(const Branch& branch) {
  return glue_.function("run_branch", 5, [&](Words given) {
    const Word threads = given[3];
    const Layout layout(glue_, branch, given[1], glue_.load(at(threads, kWorkers)));
    const Word shared = round_up(given[2], layout.alignment);
    const Word regions = shared + layout.shared_bytes;
    const std::vector<ir::Launch>& launches = branch.program.run.launches;
    // Each launch uses the same few arrays, so the stack does not grow with their number.
    size_t most_buffers = 0;
    size_t most_scalars = 0;
    for (const ir::Launch& launch : launches) {
      most_buffers = std::max(most_buffers, launch.buffers.size());
      most_scalars = std::max(most_scalars, launch.scalars.size());
    }
    const Word buffers = glue_.local(2 * most_buffers);
    const Word scalars = glue_.local(most_scalars);
    const Word job =
        glue_.local({0, 0, scalars, 0, buffers, regions, layout.region_bytes, 0, given[4], 0});

    const auto fill_job = [&](const ir::Launch& launch, const Layout::Step& step) {
      for (int64_t i = 0; i < std::ssize(launch.buffers); ++i) {
        const auto [space, index] = launch.buffers[i];
        Word address;
        switch (space) {
          case ir::Space::Argument: address = glue_.load(at(given[0], index)); break;
          case ir::Space::Constant: address = constant(branch, index); break;
          case ir::Space::Shared: address = shared + layout.shared_offsets[index]; break;
          case ir::Space::Private: address = regions + step.private_offsets[index]; break;
        }
        glue_.store(at(buffers, 2 * i), address);
        glue_.store(at(buffers, (2 * i) + 1),
                    space == ir::Space::Private ? layout.region_bytes : 0);
      }
      for (int64_t i = 0; i < std::ssize(step.scalars); ++i) {
        glue_.store(at(scalars, i), step.scalars[i]);
      }
      glue_.store(at(job, kFunction), glue_.import(branch.program.functions[launch.function].name));
      glue_.store(at(job, kTasks), step.tasks);
      glue_.store(at(job, kBufferCount), std::ssize(launch.buffers));
      glue_.store(at(job, kTeam), launch.parallel ? min(layout.team, step.tasks) : 1);
    };
    for (size_t i = 0; i < launches.size(); ++i) {
      glue_.when(layout.steps[i].tasks > 0, [&] {
        fill_job(launches[i], layout.steps[i]);
        const Word failure = glue_.call(launch_, {job, threads});
        int64_t number = 0;
        for (const std::string& message :
             ir::check_messages(branch.program.functions[launches[i].function])) {
          glue_.give_if(failure == ++number, statuses_.of(message));
        }
      });
    }
  });
}

}  // namespace einforge::aot
