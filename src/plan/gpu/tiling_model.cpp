#include "plan/gpu/tiling_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/analysis.h"
#include "ir/group_product.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "support/integer.h"

namespace einforge::plan::gpu {
namespace {

using device::Profile;
using Sizes = std::initializer_list<int64_t>;

/// For addresses and counters.
constexpr int64_t kOtherRegisters = 40;
/// Of the last cache, against memory.
constexpr double kCacheSpeed = 3;
constexpr double kLineBytes = 128;

double real(int64_t number) { return static_cast<double>(number); }

int64_t thread_count(const Tiling& tiling) {
  const auto threads = tiling.threads();
  return threads[0] * threads[1] * threads[2];
}

int64_t words_of(const ir::Exprs& values) {
  int64_t words = 0;
  for (const ir::Expr& value : values) words += ceil_div(value.type().bytes(), 4);
  return words;
}

/// Null if none suits.
const ir::MatrixInstruction* instruction_for(const Product& product, const Profile& profile,
                                             bool is_grouped) {
  for (const ir::MatrixInstruction& instruction : ir::matrix_instructions()) {
    if (profile.has(instruction.feature) && instruction.lanes == profile.warp_size &&
        instruction.is_grouped == is_grouped && product.suits(instruction))
      return &instruction;
  }
  return nullptr;
}

/// A single warp's instruction, if one suits, and then null for none.
std::vector<const ir::MatrixInstruction*> instructions_for(const Product& product,
                                                           const Profile& profile) {
  const ir::MatrixInstruction* instruction = instruction_for(product, profile, false);
  if (instruction == nullptr) return {nullptr};
  return {instruction, nullptr};
}

/// What one block needs of a processor.
struct Demand {
  int64_t shared_bytes = 0, registers = kOtherRegisters;
  double seconds = 0;  ///< If it had enough others beside it to hide its waits.
  double waits = 0;    ///< In seconds, which they would hide.
};

/// For each unit of depth. Small parts spend their time reading shared memory.
double arithmetic_seconds(const Tiling& tiling, const Profile& profile) {
  const bool has_instruction = tiling.instruction != nullptr;
  const double reads =
      real(tiling.part_rows + tiling.part_columns) / real(tiling.part_rows * tiling.part_columns);
  double flops = has_instruction ? std::max(profile.matrix_flops, profile.flops) : profile.flops;
  double reading = (has_instruction ? 12 : 2) * reads;
  if (tiling.is_grouped()) {
    reading = 32 / real(tiling.part_columns);
  } else if (has_instruction && profile.has("wgmma")) {
    flops *= 0.6;  // The rest is only for groups.
  }
  return 2 * real(tiling.rows * tiling.columns) * (1 + reading) * profile.processors / flops;
}

/// Operands mostly come from the last cache.
double transfer_seconds(double bytes, const Profile& profile) {
  return bytes * profile.processors / (kCacheSpeed * profile.bytes_per_second);
}

void add_if_it_runs(std::vector<Estimate>& ranked, const Tiling& tiling, const Demand& demand,
                    const ProductSize& size, const Profile& profile) {
  const int64_t threads = thread_count(tiling);
  const int64_t resident =
      std::min({profile.shared_bytes_per_processor / (demand.shared_bytes + 1024),
                profile.registers_per_processor / (demand.registers * threads),
                profile.threads_per_processor / threads});
  if (threads < profile.warp_size || threads > std::min(profile.threads_per_block, 256) ||
      demand.shared_bytes > profile.shared_bytes_per_block ||
      demand.registers > profile.registers_per_thread) {
    return;
  }
  const int64_t blocks =
      size.batch * ceil_div(size.rows, tiling.rows) * ceil_div(size.columns, tiling.columns);
  const int64_t turns = ceil_div(blocks, profile.processors);
  const int64_t together = std::clamp<int64_t>(resident, 1, std::max<int64_t>(turns, 1));
  // A processor has four schedulers, and each wants two warps to choose from.
  const double idle = std::max(1.0, 0.5 + (4.0 * profile.warp_size / real(together * threads)));
  ranked.push_back(
      {tiling, real(turns) * ((demand.seconds * idle) + (demand.waits / real(together)))});
}

/// The elements that one load of the operand gets.
int64_t vector_of(const graph::Graph& graph, const Product& product, const Operand& operand) {
  int lanes = 1;
  for (const Run* run : {&product.depth, operand.of_rows ? &product.rows : &product.columns}) {
    if (widest_stride(graph, {operand.value}, run->axes().back().var) != 1 ||
        operand.value.op() != ir::Op::Load)
      continue;
    while (2 * lanes * operand.value.type().bytes() <= 16 && run->divides(2 * lanes)) lanes *= 2;
  }
  return lanes;
}

Demand demand_of(const Product& product, const std::vector<int64_t>& vectors, const Tiling& tiling,
                 const ProductSize& size, const Profile& profile) {
  constexpr double kLatency = 4e-7;
  const int64_t threads = thread_count(tiling);
  Demand demand;
  demand.registers += tiling.rows * tiling.columns / threads * words_of(product.reducer.state);
  double bytes = 0;
  double loads = 0;
  for (size_t k = 0; k < vectors.size(); ++k) {
    const Operand& operand = product.operands[k];
    const ir::Type type = operand.value.type();
    const int64_t width = operand.of_rows ? tiling.rows : tiling.columns;
    const int64_t part = operand.of_rows ? tiling.part_rows : tiling.part_columns;
    const int64_t turns = ceil_div(width * tiling.depth, threads * vectors[k]);
    const bool lies_along_depth =
        operand.value.op() == ir::Op::Load && !operand.value->args.empty() &&
        ir::contains(operand.value->args.back(), product.depth.axes().back().var);
    // One of the blocks that read it gets it from memory, which is slow on parts of a line.
    const int64_t readers = std::max<int64_t>(
        operand.of_rows ? ceil_div(size.columns, tiling.columns) : ceil_div(size.rows, tiling.rows),
        1);
    const double of_line =
        lies_along_depth ? std::min(real(tiling.depth * type.bytes()) / kLineBytes, 1.0) : 1;
    bytes += real(width * type.bytes()) *
             (1 + (((kCacheSpeed / std::sqrt(of_line)) - 1) / real(readers)));
    loads += real(width) / real(vectors[k]);
    demand.shared_bytes +=
        tiling.buffers * width * tiling.depth * shared_element_bytes(type, profile);
    // Each load in flight has its values and its address, and the next fragments are read early.
    const bool has_threads = tiling.instruction == nullptr;
    const int64_t address = vectors[k] == 1 ? 4 : (has_threads && type.bytes() >= 4 ? 0 : 2);
    demand.registers += turns * (ceil_div(vectors[k] * type.bytes(), 4) + address);
    if (!tiling.is_grouped()) {
      demand.registers +=
          has_threads ? (part + std::min<int64_t>(part, 6)) * words_of({operand.value}) : part / 3;
    }
    // No instruction turns bytes round, so those that lie across the depth are read one by one.
    if (tiling.instruction != nullptr && type.bytes() == 1 && !lies_along_depth)
      demand.registers += part / 2;
  }
  // Each step starts with a barrier, and with nothing in the registers.
  const double restarts = tiling.instruction == nullptr ? 1 + (2 / real(tiling.depth)) : 1;
  const double arithmetic = (arithmetic_seconds(tiling, profile) * restarts) +
                            (16 * loads * profile.processors / profile.flops);
  const double transfer = transfer_seconds(bytes, profile);
  const int64_t steps = ceil_div(size.depth, tiling.depth);
  demand.seconds = (std::max(arithmetic, transfer) + (0.25 * std::min(arithmetic, transfer))) *
                   real(steps * tiling.depth);
  const int64_t filling = tiling.buffers - (tiling.is_grouped() && tiling.buffers > 2 ? 1 : 0);
  demand.waits = kLatency * (2 + (real(steps) / real(filling * filling)));
  return demand;
}

/// Each thread of a CPU has a tile in its vector registers, and a block's threads share its
/// columns.
std::vector<Estimate> rank_for_cpu(const Product& product, const ProductSize& size,
                                   const Profile& profile) {
  const int64_t lanes =
      std::clamp(profile.vector_bytes / product.reducer.state[0].type().bytes(), 1, 16);
  const int64_t registers = int64_t{profile.registers_per_thread} * 4 / profile.vector_bytes;
  std::vector<Estimate> ranked;
  for (const int64_t rows : Sizes{1, 2, 4, 6, 8, 12}) {
    for (const int64_t vectors : Sizes{1, 2, 4}) {
      if ((rows * vectors * std::ssize(product.reducer.state)) + vectors + 1 > registers &&
          rows * vectors > 1)
        continue;
      for (const int64_t threads : Sizes{16, 4, 64, 1}) {
        const Tiling tiling{rows * threads, vectors * lanes, 1, rows, vectors * lanes};
        const int64_t blocks =
            size.batch * ceil_div(size.rows, tiling.rows) * ceil_div(size.columns, tiling.columns);
        const double step = std::max(real(rows * vectors), 8.0) + (0.5 * real(rows + vectors)) +
                            (4.0 * real(vectors) / real(threads));
        if (threads <= profile.threads_per_block) {
          ranked.push_back({tiling, real(ceil_div(blocks, profile.processors) * threads *
                                         size.depth * 2 * lanes) *
                                        step * profile.processors / profile.flops});
        }
      }
    }
  }
  return ranked;
}

std::vector<Estimate> sorted(std::vector<Estimate> ranked) {
  std::ranges::stable_sort(ranked, {}, &Estimate::seconds);
  return ranked;
}

}  // namespace

ProductSize ProductSize::of(const graph::Graph& graph, const graph::Stage& stage,
                            const ProductAxes& axes) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  const std::vector<int64_t> extents = graph::sample_extents(graph, stage);
  ProductSize size;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const auto is_in = [&](const std::vector<int>& side) {
      return std::ranges::count(side, axis) > 0;
    };
    int64_t& count = is_in(axes.rows)      ? size.rows
                     : is_in(axes.columns) ? size.columns
                     : is_in(axes.depth)   ? size.depth
                                           : size.batch;
    count = std::min(count * std::min(extents[axis], kLargest), kLargest);
  }
  return size;
}

std::vector<Estimate> rank_tilings(const graph::Graph& graph, const Product& product,
                                   const ProductSize& size, const Profile& profile) {
  if (profile.has("simd")) return sorted(rank_for_cpu(product, size, profile));
  std::vector<int64_t> vectors;
  for (const Operand& operand : product.operands)
    vectors.push_back(vector_of(graph, product, operand));
  std::vector<Estimate> ranked;
  const auto try_blocks = [&](Tiling tiling) {
    const bool is_grouped = tiling.is_grouped();
    const int64_t least_rows = tiling.part_rows * (is_grouped ? ir::GroupProduct::kWarps : 1);
    // Without tensor cores, one step is long enough to fetch the next tile.
    const bool is_quick = tiling.instruction != nullptr && profile.has("cp.async");
    const int most_buffers = is_grouped ? 6 : (is_quick ? 4 : 2);
    for (tiling.rows = least_rows;
         tiling.rows <= 256 && tiling.rows / 2 < std::max(size.rows, least_rows);
         tiling.rows *= 2) {
      for (tiling.columns = tiling.part_columns;
           tiling.columns <= 256 &&
           tiling.columns / 2 < std::max(size.columns, tiling.part_columns);
           tiling.columns *= 2) {
        for (tiling.buffers = is_grouped ? 2 : 1; tiling.buffers <= most_buffers;
             ++tiling.buffers) {
          add_if_it_runs(ranked, tiling, demand_of(product, vectors, tiling, size, profile), size,
                         profile);
        }
      }
    }
  };
  for (const ir::MatrixInstruction* instruction : instructions_for(product, profile)) {
    const int64_t unit = instruction != nullptr ? 16 : 2;
    for (const int64_t rows : Sizes{4, 2, 1}) {
      for (const int64_t columns : Sizes{4, 2, 1, 8}) {
        if (columns == 8 && (instruction != nullptr || rows < 4)) continue;
        for (const int64_t steps : Sizes{2, 1, 4}) {
          try_blocks({.depth = steps * (instruction != nullptr ? instruction->k : 8),
                      .part_rows = rows * unit,
                      .part_columns = columns * unit,
                      .instruction = instruction});
        }
      }
    }
    if (!ranked.empty()) break;
  }
  if (const ir::MatrixInstruction* grouped = instruction_for(product, profile, true)) {
    for (const auto& [rows, columns] :
         {std::pair(16, 256), {32, 128}, {16, 128}, {32, 64}, {16, 64}}) {
      try_blocks({.depth = ir::GroupProduct::kLineBytes / grouped->factor.bytes(),
                  .part_rows = rows,
                  .part_columns = columns,
                  .instruction = grouped});
    }
  }
  return sorted(std::move(ranked));
}

std::vector<Estimate> rank_tilings(const Chain& chain, const ProductSize& size,
                                   const Profile& profile) {
  constexpr double kLatency = 6e-7;
  std::vector<Estimate> ranked;
  const auto columns =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(size.columns, 16)));
  const auto try_tiling = [&](const Tiling& tiling) {
    const std::optional<Tiling> first = chain.first_tiling(tiling);
    if (!first || tiling.rows < tiling.part_rows) return;
    const auto bytes_of = [&](const ir::Expr& value, int64_t count) {
      return count * shared_element_bytes(value.type(), profile);
    };
    int64_t moved = bytes_of(chain.second.operands[1].value, tiling.depth * tiling.columns);
    Demand demand{.shared_bytes = bytes_of(chain.left, tiling.rows * tiling.depth)};
    for (const Operand& operand : chain.first.operands)
      (operand.of_rows ? demand.shared_bytes : moved) +=
          bytes_of(operand.value, (operand.of_rows ? first->rows : first->columns) * first->depth);
    const int64_t threads = thread_count(tiling);
    // The reductions across threads may need some too.
    demand.shared_bytes +=
        moved + (profile.has("shuffle") ? 256
                                        : 16 * threads * words_of(chain.second.reducer.state) *
                                              ceil_div(tiling.part_rows, 4));
    demand.registers += 24 +
                        (tiling.rows * (tiling.columns + (2 * tiling.depth)) *
                         words_of(chain.second.reducer.state) / threads) +
                        (moved / (4 * threads));
    const double steps = real(ceil_div(size.depth, tiling.depth));
    demand.seconds = steps * ((arithmetic_seconds(*first, profile) * real(first->depth)) +
                              (arithmetic_seconds(tiling, profile) * real(tiling.depth)) +
                              (0.5 * transfer_seconds(real(moved), profile)));
    demand.waits = steps * kLatency;
    add_if_it_runs(ranked, tiling, demand, size, profile);
  };
  for (const ir::MatrixInstruction* instruction : instructions_for(chain.second, profile)) {
    for (const int64_t rows : Sizes{64, 128, 32, 16}) {
      for (const int64_t depth : Sizes{64, 32, 16}) {
        if (instruction != nullptr && depth < instruction->k) continue;
        for (const int64_t part_rows : instruction != nullptr ? std::vector<int64_t>{16, 32}
                                                              : std::vector<int64_t>{4, 8, 2}) {
          for (const int64_t across :
               instruction != nullptr ? std::vector<int64_t>{1} : std::vector<int64_t>{16, 8}) {
            try_tiling({rows, columns, depth, part_rows, columns / across, 1, instruction});
          }
        }
      }
    }
    if (!ranked.empty()) break;
  }
  return sorted(std::move(ranked));
}

Option option_of(const Tiling& tiling) {
  return {tiling.rows,
          tiling.columns,
          tiling.depth,
          tiling.part_rows,
          tiling.part_columns,
          tiling.buffers,
          tiling.is_grouped() ? 1 : 0};
}

}  // namespace einforge::plan::gpu
