#include "lower/device/lower.h"

#include <algorithm>
#include <unordered_map>

#include "ir/calls.h"
#include "ir/intrinsics.h"
#include "ir/print.h"
#include "ir/queries.h"
#include "lower/device/passes.h"
#include "lower/linking.h"
#include "lower/outline.h"
#include "lower/passes.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::lower {
namespace {

using device_passes::Kernel;
using ir::Buffer;
using ir::Expr;
using ir::Intrinsic;
using ir::Op;
using ir::Stmt;

/// What the profile must have for it, if anything.
std::string feature_for(const Expr& e, const device::Profile& profile) {
  const ir::Type type = e.type().element();
  if (type == ir::kFloat64) return "float64";
  if (type == ir::kInt64 || type == ir::kUInt64) return "int64";
  if (e.op() != Op::Intrinsic) return "";
  if (ir::is_shuffle(e->intrinsic()))
    return ir::is_const(e[4], profile.warp_size) ? "shuffle"
                                                 : fmt::format("warps of {}", ir::to_string(e[4]));
  switch (e->intrinsic()) {
    case Intrinsic::PtxMma: return "wmma";
    case Intrinsic::PtxLoadMatrix: return "ldmatrix";
    case Intrinsic::GroupProduct: return "wgmma";
    case Intrinsic::Mfma: return "mfma.float16";
    case Intrinsic::CopyAsync:
    case Intrinsic::CommitCopies:
    case Intrinsic::WaitCopies: return "cp.async";
    default: return "";
  }
}

void refuse_what_is_missing(const Kernel& kernel) {
  const device::Profile& profile = kernel.profile;
  ir::Exprs roots = ir::exprs_of(kernel.function.body);
  for (const ir::DeviceRoutine& routine : kernel.function.routines) roots.push_back(routine.value);
  ir::visit(roots, [&](const Expr& e) {
    if (ir::is_extern_call(e)) {
      fail("the extern '{}' runs on the CPU, so a kernel for {} cannot call it for each element",
           ir::callee_of(e), profile.name);
    }
    const std::string feature = feature_for(e, profile);
    if (feature.empty() || profile.has(feature)) return true;
    fail("computing '{}' needs {}, which {} lacks{}", kernel.launch.label,
         e.op() == Op::Intrinsic ? std::string(ir::info_of(e->intrinsic()).name)
                                 : ir::to_string(e.type().element()),
         profile.name, feature.starts_with("warps") ? " for " + feature : "");
  });
}

/// A TensorIR function is given a float as the bits of a double, and a device gets the float.
void pass_floats(Kernel& kernel) {
  const auto is_given = [](const Expr& e) {
    return e.op() == Op::Bitcast && e.type() == ir::kFloat64 && e[0].op() == Op::Var &&
           e[0].type().is_index();
  };
  ir::ExprMap scalars;
  ir::visit(ir::exprs_of(kernel.function.body), [&](const Expr& e) {
    const bool is_narrowed = e.op() == Op::Cast && e.type().is_float() && is_given(e[0]);
    if (!is_narrowed && !is_given(e)) return true;
    const Expr& word = is_narrowed ? e[0][0] : e[0];
    const Expr scalar = ir::var(word->name, is_narrowed ? ir::kFloat32 : ir::kFloat64);
    kernel.computed[scalar] = word;
    scalars[e] = ir::cast(e.type(), scalar);
    return false;
  });
  if (!scalars.empty()) kernel.function.body = ir::substitute(kernel.function.body, scalars);
}

void flatten(Kernel& kernel) {
  Stmt& body = kernel.function.body;
  body = simplify_loops(flatten_buffers(body, {}, kernel.origins), kernel.facts());
  ir::Rewriter guards([](const Expr& e) {
    return e.op() == Op::Guard && e[1].op() == Op::Guard && e[1][0] == e[0]
               ? ir::guard(e[0], e[1][1], e[2])
               : e;
  });
  body = ir::map_exprs(body, std::ref(guards));
}

/// Lists what the function takes, and refuses more than the device allows.
void declare(Kernel& kernel) {
  ir::DeviceFunction& function = kernel.function;
  const device::Profile& profile = kernel.profile;
  const ir::Exprs exprs = ir::exprs_of(function.body);
  std::unordered_set<Buffer> written;
  ir::visit(function.body, [&](const Stmt& stmt) {
    if (const auto* write = ir::as<ir::Store>(stmt)) written.insert(write->buffer);
  });
  for (const Expr& call : ir::collect(exprs, Op::Intrinsic)) {
    if (call->is(Intrinsic::Atomic)) written.insert(call[1]->buffer);
    if (call->is(Intrinsic::PtxMma) || call->is(Intrinsic::Mfma)) written.insert(call[10]->buffer);
  }
  for (const Buffer& buffer : ir::buffers_of(function.body)) {
    if (buffer->scope == ir::Scope::Tile) function.shared.push_back(buffer);
    if (buffer->scope == ir::Scope::Global && buffer != kernel.faults)
      function.buffers.push_back(buffer);
  }
  std::ranges::stable_sort(function.buffers, {}, [&](const Buffer& buffer) {
    return std::pair(written.contains(buffer), buffer->name);
  });
  function.read_only = std::ranges::count_if(
      function.buffers, [&](const Buffer& buffer) { return !written.contains(buffer); });
  for (Buffer buffer : function.buffers) {
    while (kernel.origins.contains(buffer)) buffer = kernel.origins.at(buffer);
    kernel.launch.tensors.push_back(buffer);
  }
  for (const Expr& check : ir::collect(exprs, Op::Check)) {
    if (std::ranges::count(function.messages, check->name) == 0)
      function.messages.push_back(check->name);
  }
  if (!function.messages.empty()) function.buffers.push_back(kernel.faults);
  for (const Expr& variable : free_variables(function.body)) {
    if (std::ranges::count(function.block_ids, variable) +
            std::ranges::count(function.thread_ids, variable) >
        0)
      continue;
    function.scalars.push_back(variable);
    kernel.launch.scalars.push_back(
        kernel.computed.contains(variable) ? kernel.computed.at(variable) : variable);
  }
  kernel.launch.fits = ir::substitute(kernel.launch.fits, kernel.computed);

  const auto within = [&](int64_t needed, int64_t most, std::string_view what) {
    if (needed > most)
      fail("computing '{}' needs {} {}, and {} allows {}", kernel.launch.label, needed, what,
           profile.name, most);
  };
  within(function.shared_bytes(), profile.shared_bytes_per_block, "bytes of shared memory");
  within(std::ssize(function.buffers), profile.buffers_per_kernel, "tensors in one kernel");
}

void run_passes(std::vector<Kernel>& kernels, Indices indices, Accesses accesses) {
  namespace passes = device_passes;
  const auto run = [&](std::string_view name, const std::function<void(Kernel&)>& pass) {
    ir::Stmts bodies;
    {
      const PassTimer timer(name);
      for (Kernel& kernel : kernels) {
        if (kernel.function.body) pass(kernel);
        bodies.push_back(kernel.function.body);
      }
    }
    if (dumps_enabled()) dump(name, ir::to_string(ir::seq(bodies)));
  };
  run("pass floats", pass_floats);
  run("expand dots",
      [](Kernel& kernel) { kernel.function.body = expand_dots(kernel.function.body, {}); });
  run("protect accesses",
      [&](Kernel& kernel) { passes::protect_accesses(kernel, accesses == Accesses::Checked); });
  run("lower collectives", passes::lower_collectives);
  run("flatten", flatten);
  run("retype buffers", passes::retype_buffers);
  run("vectorize", passes::vectorize);
  run("lower words and atomics", passes::lower_words_and_atomics);
  run("watch the loop limit", passes::watch_loop_limit);
  run("settle indices",
      [&](Kernel& kernel) { passes::settle_indices(kernel, indices == Indices::Wide); });
  run("legalize", passes::legalize_values);
  for (Kernel& kernel : kernels) {
    refuse_what_is_missing(kernel);
    if (kernel.function.body) declare(kernel);
  }
}

/// Identical layers share one function.
void add_functions(std::vector<Kernel>& kernels, ir::DeviceProgram& program) {
  std::unordered_map<std::string, size_t> numbers;
  for (Kernel& kernel : kernels) {
    if (!kernel.function.body) continue;
    const auto [entry, is_new] =
        numbers.emplace(ir::canonical_text(kernel.function), program.functions.size());
    kernel.launch.function = entry->second;
    kernel.function.name = fmt::format("kernel{}", entry->second);
    if (is_new) program.functions.push_back(std::move(kernel.function));
  }
}

ir::DevicePhase link(const std::vector<Kernel>& kernels, const std::vector<Turn>& turns,
                     Homes& homes) {
  ir::DevicePhase phase;
  for (const auto& [nest, counters] : turns) {
    ir::DeviceLaunch launch = kernels[nest].launch;
    if (!launch.function && !launch.call) continue;
    for (Expr& count : launch.blocks) count = ir::substitute(count, counters);
    launch.scalars = ir::substitute(launch.scalars, counters);
    launch.fits = ir::substitute(launch.fits, counters);
    for (const Buffer& tensor : launch.tensors) homes.note_use(tensor, phase.launches.size());
    phase.launches.push_back(std::move(launch));
  }
  for (size_t i = 0; i < phase.launches.size(); ++i) {
    ir::DeviceLaunch& launch = phase.launches[i];
    for (const Buffer& tensor : launch.tensors) launch.buffers.push_back(homes.slot_of(tensor, i));
  }
  phase.scratch_bytes = homes.end_phase();
  return phase;
}

}  // namespace

ir::DeviceProgram lower_for_device(const ir::Module& module, const device::Profile& profile,
                                   Indices indices, Accesses accesses) {
  ir::Stmts nests;
  const std::vector<Turn> prepare = add_nests(module.prepare, nests);
  const std::vector<Turn> run = add_nests(module.run, nests);
  ir::Exprs sizes = free_variables(ir::seq(nests));
  std::erase_if(sizes, [&](const Expr& e) {
    return !e.type().is_index() || std::ranges::count(module.signed_variables, e) > 0;
  });

  std::vector<Kernel> kernels;
  for (const Stmt& nest : nests) {
    Kernel& kernel = kernels.emplace_back(
        Kernel{.profile = profile,
               .launch = {.label = label_of(nest)},
               .sizes = sizes,
               .faults = ir::make_buffer("fault", ir::kInt32, {ir::index(ir::kFaultWords)})});
    if (const auto* effect = ir::as<ir::Evaluate>(nest)) {
      kernel.launch.call = effect->value;
      kernel.launch.tensors = ir::buffers_of(nest);
      kernel.launch.blocks.fill(ir::index(1));
    } else {
      device_passes::outline(kernel, nest);
    }
  }
  run_passes(kernels, indices, accesses);

  ir::DeviceProgram program{.constant_bytes = constant_bytes(module)};
  add_functions(kernels, program);
  Homes homes(module);
  program.prepare = link(kernels, prepare, homes);
  program.run = link(kernels, run, homes);
  return program;
}

}  // namespace einforge::lower
