#include "bench/subject.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "bench/timing.h"
#include "frontend/einsum.h"
#include "graph/analysis.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/settings.h"
#include "tune/tune.h"

namespace einforge::bench {
namespace {

/// The compiler, the tuner and the records all take their instruction set from this variable.
class InstructionSetScope {
 public:
  explicit InstructionSetScope(const std::optional<std::string>& isa) {
    if (isa) setenv(kVariable, isa->c_str(), 1);
  }
  InstructionSetScope(const InstructionSetScope&) = delete;
  InstructionSetScope& operator=(const InstructionSetScope&) = delete;
  ~InstructionSetScope() { setenv(kVariable, before_.c_str(), 1); }

 private:
  static constexpr const char* kVariable = "EINFORGE_ARCH_LIST";
  std::string before_ = settings::variable(kVariable).value_or("");
};

template <class Action>
auto blaming(const Field& field, const Action& action) {
  try {
    return action();
  } catch (const Error& problem) {
    fail("{}: {}", field.where, problem.what());
  }
}

frontend::Declaration declaration_of(const Field& field) {
  return blaming(field, [&] {
    frontend::Declaration declaration = frontend::parse_declaration(field.name, field.text);
    if (!frontend::storage_type(declaration.dtype)) {
      fail("{}", frontend::unknown_dtype_message(declaration.dtype));
    }
    return declaration;
  });
}

double value_of(const Field& field, ir::Type type) {
  const double value = to_number<double>(field.text).value_or(NAN);
  const bool fits = type.is_integer()
                        ? std::abs(value) <= 0x1p53 &&
                              static_cast<double>(ir::wrap_to(type, std::llround(value))) == value
                        : type.is_float() && std::isfinite(ir::round_to(type, value));
  if (!fits) fail("{}: {} cannot hold '{}'", field.where, ir::to_string(type), field.text);
  return value;
}

std::vector<const graph::Port*> given_ports(const graph::Graph& graph) {
  std::vector<const graph::Port*> ports;
  for (const graph::Port& port : graph.inputs) ports.push_back(&port);
  for (const graph::Port& port : graph.constants) ports.push_back(&port);
  return ports;
}

}  // namespace

Outline outline_of(const Case& one) {
  const ProgramText& text = one.program;
  frontend::EinsumProgram parts{.text = text.text.text, .outputs = text.outputs};
  for (const Field& field : text.inputs) parts.inputs.push_back(declaration_of(field));
  for (const Field& field : text.constants) {
    (one.flags.constants ? parts.constants : parts.inputs).push_back(declaration_of(field));
  }
  Outline outline{blaming(text.text, [&] { return frontend::build_graph(parts); })};
  outline.distributions = choose_distributions(outline.graph);
  for (const graph::Port* port : given_ports(outline.graph)) {
    for (const auto& [least, most] : text.values) {
      if (least.name != port->name) continue;
      Distribution& values = outline.distributions.at(port->name);
      values.least = value_of(least, port->buffer->type);
      values.most = value_of(most, port->buffer->type);
      if (values.least > values.most) fail("{}: expected [least, most]", least.where);
    }
  }
  return outline;
}

double tensor_bytes(const graph::Graph& graph) {
  double bytes = 0;
  for (const auto* ports : {&graph.inputs, &graph.constants, &graph.outputs}) {
    for (const graph::Port& port : *ports) bytes += graph::sample_bytes(graph, port.buffer);
  }
  return bytes;
}

Subject::Subject(Outline outline, const std::map<std::string, DLTensor>& given)
    : graph_(std::move(outline.graph)) {
  // The system may grant more than it has, and then end the whole run.
  const auto memory = static_cast<double>(physical_memory_bytes());
  if (tensor_bytes(graph_) > memory) {
    fail("its tensors take {:.1f} GB, and this machine has {:.1f} GB", tensor_bytes(graph_) / 1e9,
         memory / 1e9);
  }
  for (const graph::Port* port : given_ports(graph_)) {
    const ir::Type type = port->buffer->type;
    if (const auto value = given.find(port->name); value != given.end()) {
      runtime::copy_elements(
          value->second,
          tensors_.emplace_back(value->second.dtype, runtime::shape_of(value->second)));
    } else if (!port->default_value) {
      const Tensor& tensor = tensors_.emplace_back(allocate(graph_, *port));
      fill(tensor, type, outline.distributions.at(port->name), tensors_.size());
    } else if (void* scalar = tensors_.emplace_back(allocate(graph_, *port)).data<void>();
               type.is_float()) {
      runtime::store_real(type, scalar, port->default_value->real);
    } else {
      runtime::store_integer(type, scalar, port->default_value->integer);
    }
    values_.emplace(port->name, tensors_.back());
  }
  for (const graph::Port& port : graph_.inputs) {
    if (!port.default_value) inputs_.emplace_back(values_.at(port.name));
  }
  for (const graph::Port& port : graph_.outputs) {
    const auto input = graph_.updated_input(port.buffer);
    outputs_.push_back(input ? values_.at(graph_.inputs[*input].name)
                             : tensors_.emplace_back(allocate(graph_, port)).view());
  }
}

void Subject::compile(const Flags& flags, const Defaults& defaults,
                      const std::optional<std::string>& plan) {
  const InstructionSetScope scope(flags.isa);
  std::vector<DLTensor> constants;
  for (const graph::Port& port : graph_.constants) constants.push_back(values_.at(port.name));
  driver::Job job{graph_, constants, plan, flags.threads ? flags.threads : defaults.threads};
  if (!plan && flags.tune > 0) {
    tune::Settings settings{.seconds = flags.tune};
    settings.commit = std::nullopt;  // Or one case would help the next.
    settings.shows_bar = defaults.shows_progress;
    for (const graph::Port& port : graph_.inputs) {
      if (!port.default_value) settings.samples.emplace(port.name, values_.at(port.name));
    }
    tune::Outcome outcome = tune::search(defaults.backend, job, settings);
    if (outcome.interrupted) throw Interrupted("interrupted");
    job.plan = std::move(outcome.plan);
  } else if (!plan && flags.records) {
    job.plan = tune::recall(defaults.backend, job);
  }
  compile_seconds_ = seconds_of([&] { compiled_ = driver::compile(defaults.backend, job); });
  call_.emplace(compiled_, inputs_, outputs_);
}

void Subject::call() const {
  call_.value().start();
  mirror().fetch();
}

double Subject::time(double seconds) const {
  const driver::RepeatedCall& repeated = call_.value();
  return take_turn([&] { repeated.start(); }, seconds, repeated.mirror().waiter());
}

const driver::Variant& Subject::variant() const {
  return blueprint()->variants[blueprint()->sample_variant()];
}

}  // namespace einforge::bench
