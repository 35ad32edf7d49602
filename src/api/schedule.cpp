#include "einforge/schedule.h"

#include <random>

#include "api/schedule_access.h"
#include "api/tir_access.h"
#include "schedule/state.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"
#include "transform/alias_overlaps.h"
#include "tune/schedules.h"

namespace einforge::tir {
namespace {

using schedule::Handle;
using schedule::State;
using schedule::Value;
using schedule::Values;

/// One name for every conversion of an argument, so that they can nest.
struct ToValue {
  Value operator()(BlockRV block) const { return {Handle{Handle::Kind::Block, block.id}}; }
  Value operator()(LoopRV loop) const { return {Handle{Handle::Kind::Loop, loop.id}}; }
  Value operator()(ExprRV sample) const { return {Handle{Handle::Kind::Sample, sample.id}}; }
  template <class Plain>
  Value operator()(const Plain& plain) const {
    return {plain};
  }
  template <class Item>
  Value operator()(const std::vector<Item>& items) const {
    return schedule::list_of(items, *this);
  }
  template <class Item>
  Value operator()(const std::optional<Item>& item) const {
    return item ? (*this)(*item) : Value();
  }
  template <class... Items>
  Value operator()(const std::variant<Items...>& item) const {
    return std::visit(*this, item);
  }
};

template <class... Arguments>
Value step(State& state, std::string_view name, const Arguments&... arguments) {
  return state.apply(name, {ToValue()(arguments)...});
}

template <class RV>
RV one(const Value& result) {
  return {std::get<Handle>(result.content).id};
}

template <class RV>
std::vector<RV> several(const Value& result) {
  std::vector<RV> all;
  for (const Handle handle : schedule::handles_in(result)) all.push_back({handle.id});
  return all;
}

std::unique_ptr<State> start(std::vector<ir::PrimFunc> functions, const ScheduleOptions& options) {
  for (ir::PrimFunc& function : functions) function = transform::alias_overlaps(function);
  return std::make_unique<State>(std::move(functions),
                                 options.seed ? *options.seed : std::random_device()(),
                                 schedule::Settings{options.verify, options.show_script});
}

std::vector<ir::PrimFunc> functions_of(const IRModule& module) {
  std::vector<ir::PrimFunc> functions;
  for (const PrimFunc& function : module.functions()) {
    functions.push_back(TirAccess::unwrap(function));
  }
  return functions;
}

schedule::Trace decided(const schedule::Trace& trace, size_t step, Value decision,
                        bool remove_postproc) {
  schedule::Trace other = trace.with_decision(step, std::move(decision));
  return remove_postproc ? other.without_postproc() : other;
}

}  // namespace

Trace::Trace(schedule::Trace trace) : trace_(std::make_shared<schedule::Trace>(std::move(trace))) {}

Trace Trace::from_json(std::string_view text) { return Trace(schedule::Trace::from_json(text)); }

std::string Trace::as_json(bool remove_postproc) const {
  return remove_postproc ? trace_->without_postproc().to_json() : trace_->to_json();
}

std::string Trace::as_python(bool remove_postproc) const {
  return remove_postproc ? trace_->without_postproc().to_python() : trace_->to_python();
}

size_t Trace::size() const { return trace_->records.size(); }

std::optional<Decision> Trace::get_decision(size_t step) const {
  if (step >= size()) fail("get_decision: the trace has {} steps, and so no step {}", size(), step);
  const schedule::Record& record = trace_->records[step];
  if (!record.instruction->samples()) return std::nullopt;
  if (const auto* position = record.arguments.back().as<int64_t>()) return *position;
  const auto* items = record.arguments.back().as<Values>();
  if (items == nullptr) return std::nullopt;
  std::vector<int64_t> factors;
  for (const Value& item : *items) {
    if (item.as<int64_t>() == nullptr) fail("decision: step {} has a factor of another type", step);
    factors.push_back(*item.as<int64_t>());
  }
  return factors;
}

Trace Trace::with_decision(size_t step, const std::optional<Decision>& decision,
                           bool remove_postproc) const {
  return Trace(decided(*trace_, step, ToValue()(decision), remove_postproc));
}

void Trace::apply_to_schedule(Schedule& schedule, bool remove_postproc) const {
  schedule.state_->replay(remove_postproc ? trace_->without_postproc() : *trace_);
}

Schedule::Schedule(const PrimFunc& function, const ScheduleOptions& options)
    : state_(start({TirAccess::unwrap(function)}, options)) {}
Schedule::Schedule(const IRModule& module, const ScheduleOptions& options)
    : state_(start(functions_of(module), options)) {}
Schedule::Schedule(const Schedule& other) : state_(std::make_unique<State>(*other.state_)) {}
Schedule::~Schedule() = default;

Schedule& Schedule::operator=(const Schedule& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

PrimFunc Schedule::func() const { return TirAccess::wrap(state_->function()); }

IRModule Schedule::mod() const {
  IRModule::Functions functions;
  for (const ir::PrimFunc& function : state_->functions()) {
    functions.emplace_back(function.name, TirAccess::wrap(function));
  }
  return IRModule(functions);
}

Trace Schedule::trace() const { return Trace(state_->trace()); }
void Schedule::seed(uint64_t seed) { state_->seed(seed); }
void Schedule::work_on(const std::string& func_name) { step(*state_, "work_on", func_name); }
void Schedule::enter_postproc() { step(*state_, "enter_postproc"); }

int64_t Schedule::get(ExprRV sample) const {
  return std::get<int64_t>(state_->describe({Handle::Kind::Sample, sample.id}).content);
}

std::string Schedule::name(BlockRV block) const {
  return *state_->describe({Handle::Kind::Block, block.id}).as<Values>()->front().as<std::string>();
}

std::optional<int64_t> Schedule::extent(LoopRV loop) const {
  const Value extent = state_->describe({Handle::Kind::Loop, loop.id}).as<Values>()->at(2);
  if (const auto* number = extent.as<int64_t>()) return *number;
  return std::nullopt;
}

BlockRV Schedule::get_block(const std::string& name, const std::optional<std::string>& func_name) {
  return one<BlockRV>(step(*state_, "get_block", name, func_name));
}

std::vector<LoopRV> Schedule::get_loops(const BlockRef& block) {
  return several<LoopRV>(step(*state_, "get_loops", block));
}

std::vector<BlockRV> Schedule::get_child_blocks(const BlockOrLoop& block_or_loop) {
  return several<BlockRV>(step(*state_, "get_child_blocks", block_or_loop));
}

std::vector<BlockRV> Schedule::get_producers(const BlockRef& block) {
  return several<BlockRV>(step(*state_, "get_producers", block));
}

std::vector<BlockRV> Schedule::get_consumers(const BlockRef& block) {
  return several<BlockRV>(step(*state_, "get_consumers", block));
}

std::vector<BlockRV> Schedule::get_output_blocks(const BlockRef& scope_block) {
  return several<BlockRV>(step(*state_, "get_output_blocks", scope_block));
}

std::vector<ExprRV> Schedule::sample_perfect_tile(
    LoopRV loop, int64_t n, int64_t max_innermost_factor,
    const std::optional<std::vector<int64_t>>& decision) {
  return several<ExprRV>(
      step(*state_, "sample_perfect_tile", loop, n, max_innermost_factor, decision));
}

ExprRV Schedule::sample_categorical(const std::vector<int64_t>& candidates,
                                    const std::vector<double>& probs,
                                    std::optional<int64_t> decision) {
  return one<ExprRV>(step(*state_, "sample_categorical", candidates, probs, decision));
}

std::vector<LoopRV> Schedule::split(LoopRV loop, const std::vector<Factor>& factors,
                                    bool preserve_unit_iters) {
  return several<LoopRV>(step(*state_, "split", loop, factors, preserve_unit_iters));
}

LoopRV Schedule::fuse(const std::vector<LoopRV>& loops, bool preserve_unit_iters) {
  return one<LoopRV>(step(*state_, "fuse", loops, preserve_unit_iters));
}

void Schedule::reorder(const std::vector<LoopRV>& ordered_loops) {
  step(*state_, "reorder", ordered_loops);
}

LoopRV Schedule::add_unit_loop(const BlockOrLoop& block_or_loop) {
  return one<LoopRV>(step(*state_, "add_unit_loop", block_or_loop));
}

void Schedule::parallel(LoopRV loop) { step(*state_, "parallel", loop); }
void Schedule::vectorize(LoopRV loop) { step(*state_, "vectorize", loop); }
void Schedule::unroll(LoopRV loop) { step(*state_, "unroll", loop); }

void Schedule::bind(LoopRV loop, const std::string& thread_axis) {
  step(*state_, "bind", loop, thread_axis);
}

BlockRV Schedule::cache_read(const BlockRef& block, const BufferIndex& read_buffer_index,
                             const std::string& storage_scope,
                             const std::vector<BlockRef>& consumer_blocks) {
  return one<BlockRV>(
      step(*state_, "cache_read", block, read_buffer_index, storage_scope, consumer_blocks));
}

BlockRV Schedule::cache_write(const BlockRef& block, const BufferIndex& write_buffer_index,
                              const std::string& storage_scope,
                              const std::vector<BlockRef>& consumer_blocks) {
  return one<BlockRV>(
      step(*state_, "cache_write", block, write_buffer_index, storage_scope, consumer_blocks));
}

void Schedule::compute_at(const BlockRef& block, LoopRV loop, bool preserve_unit_loops,
                          int64_t index) {
  step(*state_, "compute_at", block, loop, preserve_unit_loops, index);
}

void Schedule::reverse_compute_at(const BlockRef& block, LoopRV loop, bool preserve_unit_loops,
                                  int64_t index) {
  step(*state_, "reverse_compute_at", block, loop, preserve_unit_loops, index);
}

void Schedule::compute_inline(const BlockRef& block) { step(*state_, "compute_inline", block); }

void Schedule::reverse_compute_inline(const BlockRef& block) {
  step(*state_, "reverse_compute_inline", block);
}

BlockRV Schedule::decompose_reduction(const BlockRef& block, LoopRV loop) {
  return one<BlockRV>(step(*state_, "decompose_reduction", block, loop));
}

BlockRV Schedule::rfactor(LoopRV loop, int64_t factor_axis) {
  return one<BlockRV>(step(*state_, "rfactor", loop, factor_axis));
}

void Schedule::set_scope(const BlockRef& block, const BufferIndex& buffer_index,
                         const std::string& storage_scope) {
  step(*state_, "set_scope", block, buffer_index, storage_scope);
}

void Schedule::storage_align(const BlockRef& block, int64_t buffer_index, int64_t axis,
                             int64_t factor, int64_t offset) {
  step(*state_, "storage_align", block, buffer_index, axis, factor, offset);
}

void Schedule::transform_layout(const BlockRef& block, const std::string& buffer_name,
                                const std::string& index_map, std::optional<double> pad_value) {
  step(*state_, "transform_layout", block, buffer_name, index_map, pad_value);
}

void Schedule::pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding) {
  step(*state_, "pad_einsum", block, padding);
}

BlockRV Schedule::blockize(LoopRV loop, bool preserve_unit_iters) {
  return one<BlockRV>(step(*state_, "blockize", loop, preserve_unit_iters));
}

BlockRV Schedule::blockize(const std::vector<BlockRef>& blocks, bool preserve_unit_iters) {
  return one<BlockRV>(step(*state_, "blockize", blocks, preserve_unit_iters));
}

void Schedule::tensorize(const BlockOrLoop& block_or_loop, const std::string& tensor_intrin,
                         bool preserve_unit_iters) {
  step(*state_, "tensorize", block_or_loop, tensor_intrin, preserve_unit_iters);
}

void Schedule::annotate(const BlockOrLoop& block_or_loop, const std::string& ann_key,
                        const AnnotationValue& ann_val) {
  step(*state_, "annotate", block_or_loop, ann_key, ann_val);
}

void Schedule::unannotate(const BlockOrLoop& block_or_loop, const std::string& ann_key) {
  step(*state_, "unannotate", block_or_loop, ann_key);
}

Schedule tune(const Schedule& schedule, double seconds, const TuneOptions& options) {
  settings::validate();
  open_log();
  Schedule best = schedule;
  State& state = ScheduleAccess::state(best);
  state = tune::search_decisions(state, seconds, options.trials, options.sizes);
  return best;
}

std::string ScheduleAccess::apply(Schedule& schedule, std::string_view step,
                                  std::string_view arguments) {
  Values values = std::get<Values>(schedule::value_from_json(arguments).content);
  return schedule::to_json(schedule.state_->apply(step, std::move(values)));
}

std::string ScheduleAccess::describe(const Schedule& schedule, std::string_view handle) {
  const Handle parsed = std::get<Handle>(schedule::value_from_json(handle).content);
  return schedule::to_json(schedule.state_->describe(parsed));
}

Trace ScheduleAccess::with_decision(const Trace& trace, size_t step, std::string_view decision,
                                    bool remove_postproc) {
  return Trace(decided(*trace.trace_, step, schedule::value_from_json(decision), remove_postproc));
}

}  // namespace einforge::tir
