#include "cli/program.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/measure.h"
#include "cli/npy.h"
#include "cli/variables.h"
#include "driver/table.h"
#include "frontend/compute_v1.h"
#include "frontend/limits.h"
#include "frontend/tvmscript/parse.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/files.h"
#include "support/limits.h"
#include "support/log.h"
#include "support/numbers.h"
#include "support/suggest.h"
#include "support/text.h"
#include "tune/tune.h"

namespace einforge::cli {
namespace {

using frontend::Declaration;

/// A macro replaces an earlier one of its name.
void add_defines(std::vector<graph::Define>& defines, const std::string& text) {
  const auto macros = nlohmann::ordered_json::parse(text, nullptr, false);
  if (!macros.is_object()) {
    throw UsageError(fmt::format(
        R"(DEFINES must be a JSON object, such as {{"GAIN": "2.5f"}}, but it is '{}')", text));
  }
  const auto stem = [](std::string_view name) { return trim(name.substr(0, name.find('('))); };
  for (const auto& macro : macros.items()) {
    const auto& body = macro.value();
    if (!body.is_string() && !body.is_number()) {
      throw UsageError(fmt::format("in DEFINES, '{}' must be a string or a number", macro.key()));
    }
    std::erase_if(defines, [&](const auto& old) { return stem(old.name) == stem(macro.key()); });
    defines.push_back({macro.key(), body.is_string() ? body.get<std::string>() : body.dump()});
  }
}

ir::Expr scalar_value(const graph::Port& port, const std::string& text) {
  const ir::Type type = port.buffer->type;
  if (type.is_float()) {
    if (const auto real = to_number<double>(text)) return ir::real(type, *real);
  } else if (const auto whole = to_number<int64_t>(text);
             whole && ir::wrap_to(type, *whole) == *whole) {
    return ir::constant(type, *whole);
  }
  fail("VAMAP: '{}' is {}, which cannot hold '{}'", port.name, ir::to_string(type), text);
}

/// Each value becomes the sample of a named size, or the default of an `alter` scalar.
void set_values(graph::Graph& graph, const std::string& text) {
  std::vector<std::string> names;
  for (const graph::Size& size : graph.sizes) names.push_back(size.var->name);
  for (const graph::Port& port : graph.inputs) {
    if (port.default_value) names.push_back(port.name);
  }
  for (const std::string& entry : split_at_commas(text)) {
    const size_t colon = entry.find(':');
    if (colon == std::string::npos) {
      throw UsageError(fmt::format("VAMAP must be NAME:VALUE,..., but it has '{}'", entry));
    }
    const std::string name(trim(std::string_view(entry).substr(0, colon)));
    const std::string value = entry.substr(colon + 1);
    const size_t position = std::ranges::find(names, name) - names.begin();
    if (position == names.size()) {
      fail("VAMAP: the program has no named size or `alter` scalar '{}'{}", name,
           did_you_mean(name, names));
    }
    if (position >= graph.sizes.size()) {
      graph::Port& port = *std::ranges::find(graph.inputs, name, &graph::Port::name);
      port.default_value = scalar_value(port, value);
      continue;
    }
    const auto size = to_number<int64_t>(value);
    if (!size || *size < 0 || *size > kMaxExtent) {
      fail("VAMAP: the size '{}' must be from 0 to {}, but it is '{}'", name, kMaxExtent, value);
    }
    graph.sizes[position].sample = *size;
  }
}

frontend::EinsumProgram open_envelope(const std::string& text) {
  frontend::ComputeV1 compute = frontend::parse_compute_v1(text);
  std::ranges::sort(compute.inputs, {}, &Declaration::name);
  return {compute.program,
          compute.inputs,
          {},
          frontend::outline(compute.program).outputs(compute.extra_outputs),
          compute.defines};
}

graph::Graph graph_of(frontend::EinsumProgram& parts, const Parameters& parameters) {
  parts.debug = parameters.debug;
  if (parameters.defines) add_defines(parts.defines, *parameters.defines);
  graph::Graph graph = frontend::build_graph(parts);
  if (parameters.values) set_values(graph, *parameters.values);
  return graph;
}

/// Applies --input and --constant.
void declare_tensors(const ProgramOptions& options, frontend::EinsumProgram& parts,
                     Program& program) {
  std::vector<std::string> seen;
  const auto declare = [&](const std::string& name, const std::string& value) {
    if (std::ranges::count(seen, name) > 0) {
      throw UsageError(fmt::format("the tensor '{}' is given twice", name));
    }
    seen.push_back(name);
    if (value.ends_with(']')) return frontend::parse_declaration(name, value);
    const Tensor& tensor = program.values.emplace(name, read_npy(value)).first->second;
    return frontend::parse_declaration(name, runtime::describe(tensor));
  };
  for (const std::string& input : options.inputs) {
    const auto [name, value] = split_assignment(input, "--input", "NAME=FILE or NAME=TYPE");
    const auto old = std::ranges::find(parts.inputs, name, &Declaration::name);
    (old == parts.inputs.end() ? parts.inputs.emplace_back() : *old) = declare(name, value);
  }
  for (const std::string& constant : options.constants) {
    const auto given = split_assignment(constant, "--constant", "NAME=FILE");
    if (given.second.ends_with(']')) {
      throw UsageError(fmt::format("the constant '{}' needs values, in a .npy file", given.first));
    }
    parts.constants.push_back(declare(given.first, given.second));
    program.constants.push_back(program.values.at(given.first));
    std::erase_if(parts.inputs, [&](const Declaration& old) { return old.name == given.first; });
  }
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view flag,
                                                     std::string_view form) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) {
    throw UsageError(fmt::format("{} must be {}, but it is '{}'", flag, form, text));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void spare_sources(const ProgramOptions& options, const std::string& destination) {
  std::vector<std::string> sources{options.file, options.plan};
  for (const auto* pairs : {&options.inputs, &options.constants}) {
    for (const std::string& pair : *pairs) sources.push_back(pair.substr(pair.find('=') + 1));
  }
  for (const std::string& source : sources) {
    if (std::error_code ignored; std::filesystem::equivalent(source, destination, ignored)) {
      throw UsageError(fmt::format("the output would replace '{}', which is read", source));
    }
  }
}

void check_usage(const ProgramOptions& options, const Target& target) {
  for (const std::string& input : options.inputs) {
    split_assignment(input, "--input", "NAME=FILE or NAME=TYPE");
  }
  if (!options.file.empty() && target.variables.compute.given) {
    throw UsageError("give a program's FILE or --compute, not both");
  }
}

std::string text_of(const ProgramOptions& options) {
  // UTF-16 takes twice the room.
  return options.text ? *options.text : read_file(options.file, 2 * frontend::kMaxTextBytes);
}

Program read_compute_v1(const std::string& text, const Parameters& parameters) {
  Program program{.name = "kernel", .compute_v1 = text, .parts = open_envelope(text)};
  program.graph = graph_of(program.parts, parameters);
  program.has_vamap = parameters.values.has_value();
  return program;
}

Program read_program(const ProgramOptions& options, const Target& target) {
  const Variables& variables = target.variables;
  Program program{.name = "kernel"};
  frontend::EinsumProgram& parts = program.parts;
  Parameters parameters{variables.defines.given, variables.values.given, target.debug};
  check_usage(options, target);
  if (options.file.empty()) {
    program.compute_v1 = variables.compute.text();
    if (!program.compute_v1) throw UsageError("give a program's FILE, or set COMPUTE_V1");
    // Makefiles export names like DEFINES, so only Antares's own kind of program reads them.
    parameters = {variables.defines.text(), variables.values.text(), target.debug};
  } else {
    program.name = std::filesystem::path(options.file).stem();
    parts.text = text_of(options);
    if (frontend::is_tvmscript(parts.text)) {
      fail("'{}' is TVMScript, which only `einforge run` takes", options.file);
    }
    if (trim(decode_text(parts.text)).starts_with("- ")) program.compute_v1 = parts.text;
  }
  try {
    if (program.compute_v1) parts = open_envelope(*program.compute_v1);
    declare_tensors(options, parts, program);
    if (!options.outputs.empty()) parts.outputs = options.outputs;
    program.graph = graph_of(parts, parameters);
    program.has_vamap = parameters.values.has_value();
  } catch (const ProgramError& mistake) {
    if (options.file.empty()) throw;
    fail("in '{}': {}", options.file, mistake.what());
  }
  return program;
}

driver::Job Program::job(const Target& target) const {
  return {graph, constants, std::nullopt, target.threads, target.debug};
}

std::map<std::string, DLTensor> Program::samples() const {
  std::map<std::string, DLTensor> found;
  for (const graph::Port& input : graph.inputs) {
    if (values.contains(input.name)) found.emplace(input.name, values.at(input.name));
  }
  return found;
}

std::vector<Tensor> Program::make_inputs() const {
  std::vector<Tensor> tensors;
  for (const graph::Port& input : graph.inputs) {
    if (input.default_value) continue;
    if (const auto value = values.find(input.name); value != values.end()) {
      const Tensor& given = value->second;
      runtime::copy_elements(given, tensors.emplace_back(given.view().dtype, given.shape()));
      continue;
    }
    std::vector<int64_t> shape;
    for (const ir::Expr& dim : input.buffer->shape) shape.push_back(graph.sample(dim));
    const auto number = static_cast<int64_t>(tensors.size());
    const ir::Type type = input.buffer->type;
    fill_with_pattern(tensors.emplace_back(runtime::to_dlpack(type), shape), type, number);
  }
  return tensors;
}

std::optional<std::string> choose_plan(const ProgramOptions& options, const Program& program,
                                       const Target& target) {
  return choose_plan(options, target.backend, program.job(target), program.samples(),
                     program.portable());
}

std::optional<std::string> choose_plan(const ProgramOptions& options,
                                       const driver::Backend& backend, const driver::Job& job,
                                       std::map<std::string, DLTensor> samples,
                                       const frontend::EinsumProgram* portable) {
  if (!options.plan.empty()) return driver::read_hint(options.plan);
  if (options.tune == 0) return tune::recall(backend, job);
  const tune::Settings settings{.seconds = options.tune,
                                .samples = std::move(samples),
                                .shows_bar = isatty(STDERR_FILENO) != 0,
                                .program = portable};
  return tune::search(backend, job, settings).plan;
}

}  // namespace einforge::cli
