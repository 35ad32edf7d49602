#pragma once

// Schedules of TensorIR, with TVM's names. docs/schedules.md says what each step does and refuses.

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "einforge/error.h"
#include "einforge/tir.h"

namespace einforge::schedule {
class State;
struct Trace;
}  // namespace einforge::schedule

namespace einforge::tir {

// Handles are valid in the schedule that gave them, and in later copies of it.
struct BlockRV {
  uint64_t id = 0;
};
struct LoopRV {
  uint64_t id = 0;
};
/// A sampled integer.
struct ExprRV {
  uint64_t id = 0;
};

/// A block may be given by its name.
using BlockRef = std::variant<BlockRV, std::string>;
using BlockOrLoop = std::variant<BlockRV, LoopRV, std::string>;
/// std::nullopt is inferred from the others.
using Factor = std::optional<std::variant<int64_t, ExprRV>>;
/// A position among a block's reads or writes, or the buffer's name.
using BufferIndex = std::variant<int64_t, std::string>;
using AnnotationValue = std::variant<bool, int64_t, double, std::string, ExprRV,
                                     std::vector<int64_t>, std::vector<std::string>>;
/// A candidate's position, or a tiling's factors.
using Decision = std::variant<int64_t, std::vector<int64_t>>;

class Schedule;

/// The steps that a schedule has taken, queries included.
class EINFORGE_API Trace {
 public:
  static Trace from_json(std::string_view text);
  [[nodiscard]] std::string as_json(bool remove_postproc = false) const;
  [[nodiscard]] std::string as_python(bool remove_postproc = false) const;

  [[nodiscard]] size_t size() const;
  /// None for a step that does not sample.
  [[nodiscard]] std::optional<Decision> get_decision(size_t step) const;
  /// Without a decision, the step samples anew when it is replayed.
  [[nodiscard]] Trace with_decision(size_t step, const std::optional<Decision>& decision,
                                    bool remove_postproc = false) const;

  /// Takes all the steps, or throws ScheduleError and takes none.
  void apply_to_schedule(Schedule& schedule, bool remove_postproc = false) const;

 private:
  friend class Schedule;
  friend struct ScheduleAccess;
  explicit Trace(schedule::Trace trace);

  std::shared_ptr<const schedule::Trace> trace_;
};

struct ScheduleOptions {
  std::optional<uint64_t> seed;  ///< Without one, each schedule samples differently.
  bool verify = false;           ///< Checks the IR's invariants after each step.
  bool show_script = true;       ///< In a ScheduleError.
};

/// A step either keeps what the function computes, or throws ScheduleError and changes nothing.
/// A copy is independent.
class EINFORGE_API Schedule {
 public:
  explicit Schedule(const PrimFunc& function, const ScheduleOptions& options = {});
  explicit Schedule(const IRModule& module, const ScheduleOptions& options = {});
  Schedule(const Schedule& other);
  Schedule& operator=(const Schedule& other);
  ~Schedule();

  /// The one that is worked on.
  [[nodiscard]] PrimFunc func() const;
  [[nodiscard]] IRModule mod() const;
  [[nodiscard]] Trace trace() const;
  void seed(uint64_t seed);
  void work_on(const std::string& func_name);
  void enter_postproc();

  [[nodiscard]] int64_t get(ExprRV sample) const;
  [[nodiscard]] std::string name(BlockRV block) const;
  /// None unless it is a constant.
  [[nodiscard]] std::optional<int64_t> extent(LoopRV loop) const;

  BlockRV get_block(const std::string& name, const std::optional<std::string>& func_name = {});
  std::vector<LoopRV> get_loops(const BlockRef& block);
  std::vector<BlockRV> get_child_blocks(const BlockOrLoop& block_or_loop);
  std::vector<BlockRV> get_producers(const BlockRef& block);
  std::vector<BlockRV> get_consumers(const BlockRef& block);
  std::vector<BlockRV> get_output_blocks(const BlockRef& scope_block);

  std::vector<ExprRV> sample_perfect_tile(LoopRV loop, int64_t n, int64_t max_innermost_factor = 16,
                                          const std::optional<std::vector<int64_t>>& decision = {});
  ExprRV sample_categorical(const std::vector<int64_t>& candidates,
                            const std::vector<double>& probs, std::optional<int64_t> decision = {});

  std::vector<LoopRV> split(LoopRV loop, const std::vector<Factor>& factors,
                            bool preserve_unit_iters = true);
  /// A template, so that a braced list goes to the other.
  template <std::same_as<ExprRV> Sample>
  std::vector<LoopRV> split(LoopRV loop, const std::vector<Sample>& factors,
                            bool preserve_unit_iters = true) {
    return split(loop, std::vector<Factor>(factors.begin(), factors.end()), preserve_unit_iters);
  }
  LoopRV fuse(const std::vector<LoopRV>& loops, bool preserve_unit_iters = true);
  void reorder(const std::vector<LoopRV>& ordered_loops);
  LoopRV add_unit_loop(const BlockOrLoop& block_or_loop);

  void parallel(LoopRV loop);
  void vectorize(LoopRV loop);
  void unroll(LoopRV loop);
  void bind(LoopRV loop, const std::string& thread_axis);

  BlockRV cache_read(const BlockRef& block, const BufferIndex& read_buffer_index,
                     const std::string& storage_scope,
                     const std::vector<BlockRef>& consumer_blocks = {});
  BlockRV cache_write(const BlockRef& block, const BufferIndex& write_buffer_index,
                      const std::string& storage_scope,
                      const std::vector<BlockRef>& consumer_blocks = {});

  void compute_at(const BlockRef& block, LoopRV loop, bool preserve_unit_loops = false,
                  int64_t index = -1);
  void reverse_compute_at(const BlockRef& block, LoopRV loop, bool preserve_unit_loops = false,
                          int64_t index = -1);
  void compute_inline(const BlockRef& block);
  void reverse_compute_inline(const BlockRef& block);

  BlockRV decompose_reduction(const BlockRef& block, LoopRV loop);
  BlockRV rfactor(LoopRV loop, int64_t factor_axis);

  void set_scope(const BlockRef& block, const BufferIndex& buffer_index,
                 const std::string& storage_scope);
  void storage_align(const BlockRef& block, int64_t buffer_index, int64_t axis, int64_t factor,
                     int64_t offset);
  /// `index_map` is the text of a lambda: "lambda i, j: (j // 16, i, j % 16)".
  void transform_layout(const BlockRef& block, const std::string& buffer_name,
                        const std::string& index_map, std::optional<double> pad_value = {});
  void pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding);

  BlockRV blockize(LoopRV loop, bool preserve_unit_iters = true);
  BlockRV blockize(const std::vector<BlockRef>& blocks, bool preserve_unit_iters = true);
  void tensorize(const BlockOrLoop& block_or_loop, const std::string& tensor_intrin,
                 bool preserve_unit_iters = true);

  void annotate(const BlockOrLoop& block_or_loop, const std::string& ann_key,
                const AnnotationValue& ann_val);
  void unannotate(const BlockOrLoop& block_or_loop, const std::string& ann_key);

 private:
  friend class Trace;
  friend struct ScheduleAccess;

  std::unique_ptr<schedule::State> state_;
};

struct TuneOptions {
  std::optional<int64_t> trials;         ///< Ends the search after so many measured candidates.
  std::map<std::string, int64_t> sizes;  ///< The values of the function's symbols to measure at.
};

/// Replays the schedule's trace with other decisions for its sampling steps, for up to `seconds`,
/// and gives the replay that runs fastest on this machine's CPU.
EINFORGE_API Schedule tune(const Schedule& schedule, double seconds,
                           const TuneOptions& options = {});

}  // namespace einforge::tir
