#include "einforge/trace.h"

#include <utility>

#include "api/kernel_access.h"
#include "api/planning.h"
#include "api/tracer.h"
#include "ir/print.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge {

struct Tracer::State {
  State(Options options, std::shared_ptr<ops::Trace> trace, size_t inputs)
      : options(std::move(options)), trace(std::move(trace)), inputs(inputs) {}

  OptionsOnHost options;
  std::shared_ptr<ops::Trace> trace;
  size_t inputs;
};

Tracer::Tracer(const std::vector<Input>& inputs, Options options) {
  if (!options.constants.empty())
    fail("constants: a function has none to name, since the tensors that it captures are those");
  settings::validate();
  open_log();
  driver::find_backend(options.backend);
  auto trace = ops::Trace::start(program_of("", inputs, options).inputs, options.backend);
  state_ = std::make_unique<State>(std::move(options), std::move(trace), inputs.size());
}

Tracer::~Tracer() = default;

Tracer::State& Tracer::state() const {
  if (!state_) fail("the function is no longer being traced");
  return *state_;
}

std::vector<Tensor> Tracer::inputs() const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < state().inputs; ++i) tensors.push_back(state().trace->tensor(i));
  return tensors;
}

std::vector<std::string> Tracer::sizes_of(const DLTensor& tensor) const {
  if (!ops::is_traced(tensor)) fail("the tensor is not traced");
  ops::Trace& trace = *state().trace;
  std::vector<std::string> sizes;
  for (const ir::Expr& extent : trace.shape_of(trace.adopt(tensor, nullptr)))
    sizes.push_back(ir::as_int(extent) ? "" : ir::to_string(extent));
  return sizes;
}

Kernel Tracer::compile(const std::vector<DLTensor>& results) {
  ops::Trace& trace = *state().trace;
  const std::unique_ptr<State> ended = std::move(state_);
  const Options& options = ended->options;
  frontend::EinsumProgram program = trace.finish(results, options.outputs);
  program.debug = options.debug;
  const graph::Graph graph = frontend::build_graph(program);
  const driver::Backend& backend = driver::find_backend(options.backend);
  driver::Job job{.graph = graph,
                  .constants = trace.constants(),
                  .debug = options.debug,
                  .owners = trace.owners()};
  job.plan = choose_plan(backend, job, &program, options);
  return KernelAccess::wrap(aot::build(std::move(program), backend, job));
}

Kernel compile(const TracedFunction& function, const std::vector<Input>& inputs,
               const Options& options) {
  Tracer tracer(inputs, options);
  const std::vector<Tensor> results = function(tracer.inputs());
  return tracer.compile({results.begin(), results.end()});
}

}  // namespace einforge
