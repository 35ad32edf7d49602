#include "ops/call.h"

#include <algorithm>
#include <string>
#include <utility>

#include "driver/backend.h"
#include "ops/call_log.h"
#include "ops/trace.h"
#include "runtime/threads.h"
#include "support/error.h"
#include "support/settings.h"

namespace einforge::ops {
namespace {

Results record(Trace& trace, const Arguments& arguments, const std::shared_ptr<const void>& owner) {
  std::vector<Given> given;
  std::vector<size_t> tensors;
  for (const Passed& passed : arguments.tensors()) {
    const bool is_frozen = arguments.schema().parameters[passed.parameter].is_frozen;
    tensors.push_back(trace.adopt(passed.tensor, is_frozen ? owner : nullptr));
    given.push_back(arguments.declare(passed));
    given.back().declared.shape = trace.dims_of(tensors.back());
  }
  const Schema& schema = arguments.schema();
  const frontend::EinsumProgram part =
      Definition(schema, arguments.values(), std::move(given), site_of(trace.backend())).program();
  Results results{trace.include(schema.name, part, tensors)};
  results.erase(results.begin() + std::ssize(part.outputs), results.end());
  return results;
}

Results call_bound(const Schema& schema, Values values, std::span<const DLTensor> outputs,
                   const std::shared_ptr<const void>& owner) {
  const int level = settings::call_log_level();
  const Values as_given = level > 0 ? values : Values();
  Arguments arguments(schema, std::move(values));
  for (const Passed& passed : arguments.tensors()) {
    if (!is_traced(passed.tensor)) continue;
    if (!outputs.empty()) fail("a traced call takes no outputs to write to");
    return record(*Trace::of(passed.tensor), arguments, owner);
  }
  if (level == 0) return run_now(arguments, outputs);
  CallLog log(schema.name, level);
  for (size_t i = 0; i < schema.parameters.size(); ++i)
    log.add(schema.parameters[i].name, as_given[i]);
  log.start();
  Results results = run_now(arguments, outputs);
  log.finish(results, outputs);
  return results;
}

}  // namespace

Results call(const Schema& schema, std::vector<Arg> arguments, std::span<const DLTensor> outputs,
             const std::shared_ptr<const void>& owner) {
  try {
    return call_bound(schema, bind_arguments(schema, std::move(arguments)), outputs, owner);
  } catch (const InternalError&) {
    throw;
  } catch (const ProgramError& problem) {
    // Its line and column are in text that the caller never saw.
    fail("{}: {}", schema.name, problem.message());
  } catch (const Error& problem) {
    if (std::string_view(problem.what()).starts_with(std::string(schema.name) + ":")) throw;
    fail("{}: {}", schema.name, problem.what());
  }
}

Site site_of(std::string_view backend) {
  const driver::Backend& found = driver::find_backend(backend);
  return {!found.vendor && !found.emulates(), runtime::default_threads().count};
}

Results Operator::call(std::vector<Arg> arguments, std::span<const DLTensor> outputs) const {
  return ops::call(find_schema(name_), std::move(arguments), outputs);
}

std::vector<std::string_view> Operator::parameters() const {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : find_schema(name_).parameters) names.push_back(parameter.name);
  return names;
}

}  // namespace einforge::ops
