#include "aot/library.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/host.h"
#include "codegen/llvm/cpu.h"
#include "driver/blueprint.h"
#include "driver/native_code.h"
#include "graph/externs.h"
#include "ir/instructions.h"
#include "ir/traverse.h"
#include "lower/lower.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::aot {
namespace {

using codegen::architecture_of;

constexpr std::string_view kAndroid = "aarch64-linux-android24";

Machine least_like(const Machine& machine) {
  Machine least;
  for (const std::string& isa : codegen::all_isas()) {
    Machine other = codegen::minimal_machine(isa);
    if (architecture_of(other) == architecture_of(machine)) least = std::move(other);
  }
  least.triple = machine.triple;
  return least;
}

/// The dot instructions that a plan asks for and `machine` lacks, by the features that they need.
std::set<std::string> missing_dots(const driver::Blueprint& blueprint, const Machine& machine) {
  std::set<std::string> features;
  for (const driver::Variant& variant : blueprint.variants) {
    for (const ir::Expr& dot : ir::collect(ir::exprs_of(variant.planned.module.run), ir::Op::Dot)) {
      const std::string_view feature = ir::dot_instructions()[dot->integer].feature;
      if (blueprint.machine.has(feature) && !machine.has(feature)) features.emplace(feature);
    }
  }
  return features;
}

Machine with_features(Machine machine, const auto& more) {
  for (const std::string& feature : more) {
    if (!machine.has(feature)) machine.features.push_back(feature);
  }
  std::ranges::sort(machine.features);
  return machine;
}

/// Drops `prepare` and the functions that only it calls, and names the others `prefix` and a
/// number.
void keep_only_run(ir::Program& program, const std::string& prefix) {
  std::vector<ir::Function> kept;
  std::vector<int> numbers(program.functions.size(), -1);
  for (ir::Launch& launch : program.run.launches) {
    int& number = numbers[launch.function];
    if (number < 0) {
      number = static_cast<int>(kept.size());
      kept.push_back(std::move(program.functions[launch.function]));
      kept.back().name = fmt::format("{}{}", prefix, number);
    }
    launch.function = number;
  }
  program.functions = std::move(kept);
  program.prepare = {};
}

/// The user has had its warnings already.
graph::Graph graph_again(const frontend::EinsumProgram& program) {
  const WarningCollector ignored;
  return frontend::build_graph(program);
}

Machine host_for(const Recipe& recipe) {
  const graph::Graph none;
  const driver::Job job =
      driver::job_for(driver::find_backend(recipe.backend), {none, {}, {}, recipe.threads});
  return codegen::detect_machine("", driver::threads_for(job).count);
}

class LibraryBuilder {
 public:
  LibraryBuilder(const Recipe& recipe, std::string name)
      : recipe_(recipe),
        graph_(graph_again(recipe.program)),
        job_(driver::job_for(driver::find_backend(recipe.backend),
                             {graph_, recipe.constants.tensors(), {}, recipe.threads})),
        host_{graph_, codegen::detect_machine("", 1), driver::threads_for(job_)},
        library_{std::move(name), driver::signature_of(graph_)} {}

  Library build(const Targets& targets) && {
    if (const auto name = graph::extern_called_by(graph_)) {
      fail("the program calls the extern '{}', so it cannot be exported as a library", *name);
    }
    for (const Machine& machine : targets.machines) {
      if (targets.adds_dots) {
        add_with_and_without_dots(machine);
      } else {
        add(machine.isa, machine, draw(machine, true));
      }
    }
    library_.any_cpu = least_like(targets.machines.front());
    return std::move(library_);
  }

 private:
  driver::Blueprint draw(const Machine& machine, bool takes_advice) {
    const auto& advice = recipe_.advice;
    const bool follows = takes_advice && advice && advice->suits(machine);
    job_.plan = follows ? std::optional(advice->plan) : std::nullopt;
    return driver::draw_blueprint(job_, machine);
  }

  void add_with_and_without_dots(const Machine& least) {
    const Machine typical = with_features(least, codegen::baseline_machine(least.isa).features);
    const driver::Blueprint best = draw(typical, true);
    const std::set<std::string> dots = missing_dots(best, least);
    if (dots.empty()) {
      add(least.isa, least, best);
      return;
    }
    add(fmt::format("{}+{}", least.isa, fmt::join(dots, "+")), with_features(least, dots), best);
    add(least.isa, least, draw(least, false));
  }

  void add(std::string name, const Machine& machine, const driver::Blueprint& blueprint) {
    Variant variant{std::move(name), machine, blueprint.size};
    for (const driver::Variant& drawn : blueprint.variants) {
      const ir::Module& module = drawn.planned.module;
      Branch branch{drawn.most, {}, lower::lower(module, machine, lower::ArgumentLayout::Dense)};
      for (const graph::Size& size : drawn.planned.graph.sizes) branch.sizes.push_back(size.var);
      branch.constants = prepare(module, branch.program.run);
      // The dots keep these symbols apart from any that C can spell.
      keep_only_run(branch.program, fmt::format("{}.{}.{}.{}.", library_.name, machine.isa,
                                                library_.variants.size(), variant.branches.size()));
      variant.branches.push_back(std::move(branch));
    }
    library_.variants.push_back(std::move(variant));
  }

  /// The module fixes the layout, so the host's code gives what the target's would.
  [[nodiscard]] std::shared_ptr<const runtime::Constants> prepare(ir::Module module,
                                                                  const ir::Phase& run) const {
    module.run = nullptr;
    runtime::NativeProgram native =
        driver::compile_module(host_, module, lower::ArgumentLayout::Dense);
    native.program.run = run;  // It says which constants are kept.
    return std::make_shared<runtime::Constants>(native, job_.constants, host_.threads);
  }

  const Recipe& recipe_;
  graph::Graph graph_;
  driver::Job job_;
  driver::Blueprint host_;
  Library library_;
};

}  // namespace

Targets named_targets(const Recipe& recipe, std::string_view triple, const std::string& cpu) {
  const Machine host = host_for(recipe);
  const std::string full = triple.empty() ? host.triple : codegen::normal_triple(triple);
  Targets targets{{}, cpu.empty()};
  if (!cpu.empty()) targets.machines.push_back(codegen::named_machine(full, cpu));
  const std::vector<std::string> listed = driver::cpu_architectures();
  for (const bool heeds_list : {true, false}) {
    if (!targets.machines.empty()) break;
    for (const std::string& isa : codegen::all_isas()) {
      const Machine least = codegen::minimal_machine(isa);
      if (!full.starts_with(architecture_of(least))) continue;
      if (!heeds_list || std::ranges::count(listed, isa) > 0) targets.machines.push_back(least);
    }
  }
  for (Machine& machine : targets.machines) {
    machine.triple = full;
    machine.threads = host.threads;
  }
  return targets;
}

Targets default_targets(const Recipe& recipe) {
  if (driver::find_backend(recipe.backend).is_android) return named_targets(recipe, kAndroid, "");
  const Machine host = host_for(recipe);
  const std::vector<std::string> listed = driver::cpu_architectures();
  if (listed.empty()) return {{host}};

  std::vector<Machine> machines;
  for (const std::string& isa : codegen::all_isas()) {
    if (std::ranges::find(listed, isa) == listed.end()) continue;
    machines.push_back(codegen::minimal_machine(isa));
    machines.back().threads = host.threads;
  }
  // A library is of one architecture: the host's, if the list has it.
  const auto is_like_host = [&](const Machine& machine) {
    return architecture_of(machine) == architecture_of(host);
  };
  const std::string wanted(
      architecture_of(std::ranges::any_of(machines, is_like_host) ? host : machines.front()));
  std::erase_if(machines, [&](const Machine& other) { return architecture_of(other) != wanted; });
  return {std::move(machines), true};
}

Library make_library(const Recipe& recipe, std::string name, const Targets& targets) {
  return LibraryBuilder(recipe, std::move(name)).build(targets);
}

}  // namespace einforge::aot
