#include "bench/roofline.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>

#include "bench/timing.h"
#include "codegen/native.h"
#include "driver/native_code.h"
#include "ir/instructions.h"
#include "lower/lower.h"
#include "runtime/executor.h"
#include "runtime/memory.h"

namespace einforge::bench {
namespace {

using ir::Expr;
using ir::LoopKind;
using ir::Stmt;

/// A loop that each thread repeats on a part of its own of one buffer.
class Probe {
 public:
  Probe(const Machine& machine, ir::Type type, int lanes, int rows, int64_t thread_bytes)
      : machine_(machine),
        lanes_(lanes),
        rows_(rows),
        part_(thread_bytes / type.bytes()),
        data_(ir::make_buffer("data", type, {ir::index(part_ * machine.threads)})),
        sums_(ir::make_buffer("sums", type, {ir::index(rows), ir::index(lanes)},
                              ir::Scope::Register)) {}

  const Expr repeat = ir::var("repeat");

  [[nodiscard]] Expr load(const Expr& at) const { return ir::load(data_, {thread_ * part_ + at}); }
  [[nodiscard]] Stmt store(const Expr& at, const Expr& value) const {
    return ir::store(data_, {thread_ * part_ + at}, value);
  }

  using RowFn = std::function<Stmt(int64_t row, const Expr& lane)>;
  [[nodiscard]] Stmt for_rows(const RowFn& body) const {
    ir::Stmts rows;
    for (int row = 0; row < rows_; ++row) {
      const Expr lane = ir::var("lane");
      rows.push_back(
          ir::loop(lane, ir::index(0), ir::index(lanes_), LoopKind::Vectorized, body(row, lane)));
    }
    return ir::seq(rows);
  }

  /// Each row has a vector in a register.
  [[nodiscard]] Expr sum(int64_t row, const Expr& lane) const {
    return ir::load(sums_, {ir::index(row), lane});
  }
  [[nodiscard]] Stmt set_sum(int64_t row, const Expr& lane, const Expr& value) const {
    return ir::store(sums_, {ir::index(row), lane}, value);
  }

  /// How many times a second all the threads together get through `body`, at best. If `memory`
  /// holds the buffer several times, each run gets the next, which the caches have lost by then.
  [[nodiscard]] double rate(const Stmt& body, const runtime::Memory& memory,
                            int64_t buffers = 1) const {
    ir::Program program = lower::lower(module_of(body), machine_, lower::ArgumentLayout::Dense);
    const auto code = std::make_shared<codegen::LoadedObject>(
        codegen::compile_object(program.functions, machine_));
    const runtime::NativeProgram native = driver::bind_functions(std::move(program), code);
    const runtime::Executor executor(native.program.run, native.routines, {threads_, repeats_},
                                     {machine_.threads, false});

    // Runs are long beside the start of threads, and short so that some meet no disturbance.
    constexpr double kRunSeconds = 5e-4;
    constexpr double kTotalSeconds = 0.03;
    constexpr int kLeastRuns = 5;
    double best = 0;
    int64_t repeats = 1;
    const auto measure = [&](int threads) {
      double spent = 0;
      for (int runs = 0; runs < kLeastRuns || spent < kTotalSeconds; ++runs) {
        const std::array<void*, 1> arguments{memory.data() + (runs % buffers * bytes())};
        const std::array<int64_t, 2> values{threads, repeats};
        const double seconds = seconds_of([&] { executor.run(arguments, {}, values); });
        best = std::max(best, static_cast<double>(threads * repeats) / seconds);
        spent += seconds;
        if (buffers > 1) continue;
        repeats = std::max(repeats, static_cast<int64_t>(best * kRunSeconds / threads));
      }
    };
    // On a busy machine a team may never run together, and then one thread's rate is the floor.
    if (machine_.threads > 1 && buffers == 1) measure(1);
    measure(machine_.threads);
    return best;
  }

  [[nodiscard]] int64_t bytes() const { return part_ * machine_.threads * data_->type.bytes(); }

 private:
  /// The sums come from memory and go back, so that the compiler can neither know nor drop them.
  [[nodiscard]] ir::Module module_of(const Stmt& body) const {
    const Stmt task = ir::seq({for_rows([&](int64_t row, const Expr& lane) {
                                 return set_sum(row, lane, load(lane + row * lanes_));
                               }),
                               ir::loop(repeat, ir::index(0), repeats_, LoopKind::Serial, body),
                               for_rows([&](int64_t row, const Expr& lane) {
                                 return store(lane + row * lanes_, sum(row, lane));
                               })});
    return {.arguments = {data_},
            .run = ir::loop(thread_, ir::index(0), threads_, LoopKind::Parallel,
                            ir::allocate(sums_, task))};
  }

  const Machine& machine_;
  int lanes_;
  int rows_;
  int64_t part_;  ///< The elements of one thread.
  ir::Buffer data_;
  ir::Buffer sums_;
  Expr thread_ = ir::var("thread");
  Expr threads_ = ir::var("threads");
  Expr repeats_ = ir::var("repeats");
};

/// Every page is written, or all would be the system's one page of zeros. As floats of any width,
/// these bytes are small and normal, so that x * x + y settles.
runtime::Memory filled_memory(int64_t bytes) {
  runtime::Memory memory(bytes);
  std::memset(memory.data(), 0x3C, bytes);
  return memory;
}

double measure_peak(const Machine& machine, const Unit& unit) {
  const ir::DotInstruction* dot = unit.dot ? &ir::dot_instructions()[*unit.dot] : nullptr;
  const int lanes = (dot != nullptr ? dot->vector_bytes : machine.vector_bytes) / unit.type.bytes();
  const int rows = machine.vector_registers * 3 / 4;  // Enough chains to hide any latency.
  const Probe probe(machine, unit.type, lanes, rows + 2, runtime::kPage);
  const Stmt body = probe.for_rows([&](int64_t row, const Expr& lane) -> Stmt {
    if (row >= rows) return nullptr;
    const Expr x = probe.sum(row, lane);
    const Expr a = probe.sum(rows, lane);
    const Expr b = probe.sum(rows + 1, lane);
    if (dot != nullptr) {
      return probe.set_sum(
          row, lane,
          ir::dot(*unit.dot, x, ir::bitcast(ir::kUInt32, x), ir::bitcast(ir::kUInt32, a)));
    }
    return probe.set_sum(row, lane,
                         (unit.type.is_float() ? x * a : ir::binary(ir::Op::BitXor, x, a)) + b);
  });
  const runtime::Memory memory = filled_memory(probe.bytes());
  return probe.rate(body, memory) * rows * lanes * 2 * (dot != nullptr ? dot->group : 1);
}

/// Well inside the level, and well outside the one before it.
int64_t bytes_to_probe(const Machine& machine, size_t level) {
  constexpr int64_t kMegabyte = int64_t{1} << 20;
  const int64_t all_l2 = machine.l2_bytes * machine.threads;
  if (level == 0) return machine.l1_bytes * machine.threads / 2;
  if (level == 1) return all_l2 / 2;
  if (level == 2) return std::clamp(machine.l3_bytes / 2, all_l2, 4 * all_l2);
  const int64_t beyond = 8 * std::max(machine.l3_bytes, all_l2);
  return std::min(
      {std::max(beyond, 128 * kMegabyte), 2048 * kMegabyte, physical_memory_bytes() / 8});
}

double measure_bandwidth(const Machine& machine, size_t level) {
  constexpr int kStreams = 4;
  constexpr int kVectors = 2;  // Of each stream, in a step.
  const int lanes = machine.vector_bytes / ir::kUInt32.bytes();
  const int64_t step_bytes = int64_t{kStreams} * kVectors * machine.vector_bytes;
  const int64_t bytes = bytes_to_probe(machine, level);
  constexpr int64_t kMostInARun = int64_t{8} << 20;  // For each thread.
  const bool is_memory = level + 1 == kLevels.size();
  const int64_t part =
      is_memory ? std::min(bytes / machine.threads / 2, kMostInARun) : bytes / machine.threads;
  // An odd count keeps the streams in different sets of the cache.
  const int64_t steps = (part / step_bytes) | 1;
  const Probe probe(machine, ir::kUInt32, lanes, kStreams * kVectors, steps * step_bytes);
  const Expr step = ir::var("step");
  const auto place = [&](int64_t row, const Expr& lane) {
    return ((step + (row / kVectors * steps)) * kVectors + (row % kVectors)) * lanes + lane;
  };
  const Stmt read = probe.for_rows([&](int64_t row, const Expr& lane) {
    return probe.set_sum(row, lane, probe.sum(row, lane) + probe.load(place(row, lane)));
  });
  const Stmt copy = probe.for_rows([&](int64_t row, const Expr& lane) -> Stmt {
    constexpr int kHalf = kStreams * kVectors / 2;
    if (row >= kHalf) return nullptr;
    return probe.store(place(row + kHalf, lane),
                       probe.load(place(row, lane)) + ir::cast(ir::kUInt32, probe.repeat));
  });
  const int64_t buffers = is_memory ? bytes / probe.bytes() : 1;
  const runtime::Memory memory = filled_memory(buffers * probe.bytes());
  double best = 0;
  for (const Stmt& body : {read, copy}) {
    const Stmt pass = ir::loop(step, ir::index(0), ir::index(steps), LoopKind::Serial, body);
    best = std::max(best, probe.rate(pass, memory, buffers));
  }
  return best * static_cast<double>(steps * step_bytes);
}

}  // namespace

size_t level_for(double bytes, const Machine& machine) {
  const std::array capacities{machine.l1_bytes * machine.threads,
                              machine.l2_bytes * machine.threads, machine.l3_bytes};
  size_t level = 0;
  while (level < capacities.size() && bytes > static_cast<double>(capacities[level])) ++level;
  return level;
}

double share_of_roofline(double flops, double bytes, double seconds, double peak,
                         double bandwidth) {
  return std::max(flops / peak, bytes / bandwidth) / seconds;
}

double Roofline::peak(const Machine& machine, const Unit& unit) {
  double& value = known_[{machine.isa, machine.threads, unit.name()}];
  if (value == 0) value = measure_peak(machine, unit);
  return value;
}

double Roofline::bandwidth(const Machine& machine, size_t level) {
  double& value = known_[{machine.isa, machine.threads, std::string(kLevels.at(level))}];
  if (value == 0) value = measure_bandwidth(machine, level);
  return value;
}

}  // namespace einforge::bench
