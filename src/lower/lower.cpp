#include "lower/lower.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "arith/simplify.h"
#include "ir/calls.h"
#include "ir/print.h"
#include "ir/tile_product.h"
#include "ir/traverse.h"
#include "lower/check_accesses.h"
#include "lower/legalize.h"
#include "lower/linking.h"
#include "lower/outline.h"
#include "lower/passes.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::lower {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Stmt;

/// A nest that is an earlier one on other buffers, as a model's repeated layers are.
struct Twin {
  size_t original;
  std::string label;
  std::unordered_map<Buffer, Buffer> buffers;  ///< From the original's.
};
using Twins = std::unordered_map<size_t, Twin>;

/// Takes them out of `nests`, so that the passes that follow see each once.
Twins take_twins(ir::Stmts& nests, const std::unordered_map<Buffer, Buffer>& origins,
                 const std::vector<Buffer>& streamed) {
  const PassTimer timer("find twins");
  Twins twins;
  std::unordered_map<std::string, std::pair<size_t, Outlined>> originals;
  for (size_t i = 0; i < nests.size(); ++i) {
    if (!nests[i]) continue;
    Outlined own = outline(nests[i]);
    for (const Buffer& flat : own.function.buffers) {
      if (std::ranges::count(streamed, origins.at(flat)) > 0) own.function.streamed.push_back(flat);
    }
    const auto [entry, is_new] = originals.try_emplace(ir::canonical_text(own.function), i, own);
    const auto& [number, original] = entry->second;
    if (is_new || original.tasks != own.tasks || original.parallel != own.parallel ||
        original.function.scalars != own.function.scalars) {
      continue;
    }
    Twin& twin = twins[i] = {number, label_of(std::exchange(nests[i], nullptr))};
    for (size_t k = 0; k < own.function.buffers.size(); ++k) {
      twin.buffers[origins.at(original.function.buffers[k])] = origins.at(own.function.buffers[k]);
    }
  }
  return twins;
}

/// Turns lowered nests into functions and launches, and gives each buffer a home.
class Linker {
 public:
  Linker(const ir::Module& module, std::unordered_map<Buffer, Buffer> origins, ir::Program& program,
         bool shares_functions)
      : origins_(std::move(origins)),
        streamed_(module.streamed),
        program_(program),
        shares_functions_(shares_functions),
        homes_(module) {
    program.constant_bytes = constant_bytes(module);
  }

  ir::Phase link(const ir::Stmts& nests, const Twins& twins, std::vector<Turn> turns) {
    std::erase_if(turns, [&](const Turn& turn) {
      return !nests[twins.contains(turn.nest) ? twins.at(turn.nest).original : turn.nest];
    });
    for (size_t i = 0; i < turns.size(); ++i) {
      for (const Buffer& buffer : linked(nests, twins, turns[i].nest).buffers)
        homes_.note_use(buffer, i);
    }
    ir::Phase phase;
    for (const auto& [nest, counters] : turns) {
      ir::Launch& launch = phase.launches.emplace_back(linked_.at(nest).launch);
      launch.tasks = ir::substitute(launch.tasks, counters);
      launch.scalars = ir::substitute(launch.scalars, counters);
      for (const Buffer& buffer : linked_.at(nest).buffers)
        launch.buffers.push_back(home_of(buffer, phase, launch));
    }
    phase.shared_bytes = homes_.end_phase();
    return phase;
  }

 private:
  /// What all launches of one nest have in common.
  struct Linked {
    ir::Launch launch;
    std::vector<Buffer> buffers;
  };

  const Linked& linked(const ir::Stmts& nests, const Twins& twins, size_t nest) {
    if (const auto known = linked_.find(nest); known != linked_.end()) return known->second;
    const auto twin = twins.find(nest);
    if (twin == twins.end()) return linked_[nest] = link_nest(nests[nest]);
    Linked copy = linked(nests, twins, twin->second.original);
    copy.launch.label = twin->second.label;
    for (Buffer& buffer : copy.buffers) buffer = twin->second.buffers.at(buffer);
    return linked_[nest] = std::move(copy);
  }

  Linked link_nest(const Stmt& nest) {
    auto [function, tasks, parallel] = outline(nest);
    Linked linked{{.label = label_of(nest),
                   .tasks = tasks,
                   .parallel = parallel,
                   .scalars = function.scalars}};
    for (const Buffer& flat : function.buffers) {
      linked.buffers.push_back(origins_.at(flat));
      if (std::ranges::count(streamed_, origins_.at(flat)) > 0) function.streamed.push_back(flat);
    }
    linked.launch.function = add_function(std::move(function));
    return linked;
  }

  ir::Slot home_of(const Buffer& buffer, const ir::Phase& phase, ir::Launch& launch) {
    if (buffer->scope != ir::Scope::Tile) return homes_.slot_of(buffer, phase.launches.size() - 1);
    launch.private_bytes.push_back(bytes_of(buffer));
    return {ir::Space::Private, static_cast<int>(launch.private_bytes.size()) - 1};
  }

  /// Nests that only unrolling has made alike also share one function.
  int add_function(ir::Function function) {
    if (!shares_functions_) numbers_.clear();
    const auto [entry, added] =
        numbers_.emplace(ir::canonical_text(function), static_cast<int>(program_.functions.size()));
    if (added) {
      function.name = fmt::format("kernel{}", entry->second);
      program_.functions.push_back(std::move(function));
    }
    return entry->second;
  }

  std::unordered_map<Buffer, Buffer> origins_;
  std::vector<Buffer> streamed_;
  ir::Program& program_;
  bool shares_functions_;
  Homes homes_;
  std::unordered_map<std::string, int> numbers_;
  std::unordered_map<size_t, Linked> linked_;
};

std::unordered_map<Buffer, ir::Exprs> make_strides(const ir::Module& module, ir::Program& program) {
  std::unordered_map<Buffer, ir::Exprs> strides;
  const std::unordered_set<Buffer> dense = ir::passed_buffers(ir::exprs_of(module.run));
  for (const Buffer& argument : module.arguments) {
    ir::Exprs& vars = program.strides.emplace_back();
    if (!argument || argument->shape.size() < 2 || dense.contains(argument)) continue;
    for (size_t d = 0; d + 1 < argument->shape.size(); ++d) {
      vars.push_back(ir::var(fmt::format("{}.stride{}", argument->name, d)));
    }
    strides[argument] = vars;
    strides[argument].push_back(ir::index(1));
  }
  return strides;
}

Extent extent_of(const Buffer& buffer, const std::unordered_map<Buffer, ir::Exprs>& strides) {
  const Expr zero = ir::index(0);
  const auto given = strides.find(buffer);
  if (given == strides.end()) return {zero, ir::element_count(buffer)};
  Expr first = zero;
  Expr last = zero;
  for (size_t d = 0; d < buffer->shape.size(); ++d) {
    const Expr reach = (buffer->shape[d] - 1) * given->second[d];
    first = first + ir::min(reach, zero);
    last = last + ir::max(reach, zero);
  }
  return {first, last - first + 1};
}

/// AMX loads rows of neighbouring words.
Stmt expand_unfit_tiles(const Stmt& nest, const Machine& machine) {
  return ir::map_stmts(nest, [&](const Stmt& stmt) {
    const auto product = ir::TileProduct::of(stmt);
    if (!product) return stmt;
    const auto has_rows = [](const ir::TileProduct::Matrix& matrix) {
      return ir::is_const(arith::simplify(matrix[2][0] - matrix[0][0]), 1);
    };
    const bool fits = machine.has(product->instruction->feature) && has_rows(product->rows) &&
                      has_rows(product->columns);
    return fits ? stmt : product->expand();
  });
}

/// Checks may need sizes and strides that a function had no use for.
void pass_new_scalars(ir::Program& program) {
  for (ir::Phase* phase : {&program.prepare, &program.run}) {
    for (ir::Launch& launch : phase->launches) {
      ir::Function& function = program.functions[launch.function];
      launch.scalars = free_variables(function.body);
      std::erase(launch.scalars, function.begin);
      std::erase(launch.scalars, function.end);
      function.scalars = launch.scalars;
    }
  }
}

}  // namespace

ir::Program lower(const ir::Module& module, const Machine& machine, ArgumentLayout layout,
                  Accesses accesses) {
  const bool is_checked = accesses == Accesses::Checked;
  ir::Program program;
  std::unordered_map<Buffer, ir::Exprs> strides;
  if (layout == ArgumentLayout::Strided) strides = make_strides(module, program);
  std::unordered_map<Buffer, Buffer> origins;
  ir::Stmts nests;
  const std::vector<Turn> prepare = add_nests(module.prepare, nests);
  const std::vector<Turn> run = add_nests(module.run, nests);
  ir::Exprs sizes = free_variables(ir::seq(nests));
  for (const Expr& var : module.signed_variables) std::erase(sizes, var);

  run_pass("flatten", nests, [&](const Stmt& s) { return flatten_buffers(s, strides, origins); });
  run_pass("simplify", nests, [&](const Stmt& s) { return simplify_loops(s, sizes); });
  for (Stmt& nest : nests) nest = expand_unfit_tiles(nest, machine);
  const Twins twins = is_checked ? Twins() : take_twins(nests, origins, module.streamed);
  run_pass("unroll", nests, unroll_loops);
  run_pass("simplify unrolled", nests, [&](const Stmt& s) { return simplify_loops(s, sizes); });
  {
    const PassTimer timer("outline");
    Linker linker(module, origins, program, !is_checked);
    program.prepare = linker.link(nests, twins, prepare);
    program.run = linker.link(nests, twins, run);
  }

  ir::Stmts bodies;
  for (const ir::Function& function : program.functions) bodies.push_back(function.body);
  // From here on expressions have no control flow...
  run_pass("predicate", bodies, predicate_accesses);
  run_pass("vectorize", bodies, [&](const Stmt& s) { return vectorize_loops(s, machine); });
  run_pass("expand dots", bodies, [&](const Stmt& s) { return expand_dots(s, machine); });
  run_pass("promote registers", bodies, promote_registers);
  if (is_checked) {
    const auto extent = [&](const Buffer& flat) { return extent_of(origins.at(flat), strides); };
    run_pass("check accesses", bodies, [&](const Stmt& s) { return check_accesses(s, extent); });
  }
  // ...but for the rare paths of math functions.
  run_pass("legalize", bodies, [&](const Stmt& s) { return legalize(s, machine); });
  for (size_t i = 0; i < bodies.size(); ++i) program.functions[i].body = bodies[i];
  if (is_checked) pass_new_scalars(program);
  return program;
}

}  // namespace einforge::lower
