#include "aot/recipe.h"

#include <utility>

#include "aot/saved.h"
#include "driver/blueprint.h"
#include "driver/table.h"
#include "support/error.h"
#include "tune/tune.h"

namespace einforge::aot {

Advice Advice::made_for(const Machine& machine, std::string plan) {
  if (driver::is_table(plan)) return {std::move(plan)};
  return {std::move(plan), machine.isa, machine.threads};
}

bool Advice::suits(const Machine& machine) const {
  return isa.empty() || (isa == machine.isa && threads == machine.threads);
}

Artifact build(frontend::EinsumProgram program, const driver::Backend& backend,
               const driver::Job& job) {
  Artifact artifact{driver::compile(backend, job), {std::move(program)}, &backend};
  Recipe& recipe = artifact.recipe;
  recipe.backend = backend.name;
  recipe.threads = job.threads;
  const auto& blueprint = artifact.compiled->blueprint;
  recipe.constants =
      Originals(job.constants, blueprint ? blueprint->variants.front().constants : nullptr);
  // The model's own plan is not kept: it is quick to make, and a later model may find a better one.
  if (blueprint && job.plan) {
    const std::string& followed = artifact.compiled->report.plan.value();
    recipe.advice =
        Advice::made_for(blueprint->machine, driver::is_table(*job.plan) ? *job.plan : followed);
  }
  return artifact;
}

Artifact load(const std::filesystem::path& path) {
  SavedKernel saved = read_saved(path);
  try {
    const driver::Backend& backend = driver::find_backend(saved.backend);
    const graph::Graph graph = frontend::build_graph(saved.program);
    driver::Job job = driver::job_for(backend, {graph, saved.constants});
    job.debug = saved.program.debug;
    const bool follows =
        backend.plans() && saved.advice && saved.advice->suits(driver::machine_for(job));
    job.plan = follows ? saved.advice->plan : tune::recall(backend, job);
    Artifact artifact = build(std::move(saved.program), backend, job);
    // Saving it again should not lose what was tuned elsewhere.
    if (!artifact.recipe.advice) artifact.recipe.advice = std::move(saved.advice);
    return artifact;
  } catch (const Error& problem) {
    fail("cannot load '{}': {}", path.string(), problem.what());
  }
}

}  // namespace einforge::aot
