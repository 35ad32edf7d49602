#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/measure.h"
#include "cli/npy.h"
#include "driver/compile.h"
#include "frontend/compute_v1.h"
#include "frontend/einsum.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

using runtime::Parameter;

/// The program with Antares's signature, in which inputs and outputs are each sorted by name.
struct Subject {
  explicit Subject(const std::string& text) {
    frontend::ComputeV1 compute = frontend::parse_compute_v1(text);
    const frontend::Outline outline = frontend::outline(compute.program);
    std::ranges::sort(compute.inputs, {}, &frontend::Declaration::name);
    graph = frontend::build_graph(
        {compute.program, compute.inputs, {}, outline.outputs(compute.extra_outputs)});
    signature = driver::signature_of(graph);
    read = outline.read;
  }

  /// Antares counts neither a scatter's target nor a tensor whose elements are never read.
  [[nodiscard]] bool counts_as_input(const Parameter& input) const {
    return std::ranges::binary_search(read, input.name);
  }

  [[nodiscard]] std::vector<int64_t> shape(const Parameter& parameter) const {
    std::vector<int64_t> dims;
    for (const ir::Expr& dim : parameter.shape) dims.push_back(graph.sample(dim));
    return dims;
  }

  graph::Graph graph;
  runtime::Signature signature;
  std::vector<std::string> read;
};

/// Antares uses a file's elements whatever its shape, and repeats them if they are too few.
void fill_from_file(const Tensor& tensor, const Parameter& input, const fs::path& path) {
  const Tensor values = read_npy(path);
  const int64_t have = runtime::dense_bytes(values);
  const int64_t need = runtime::dense_bytes(tensor);
  if (!runtime::accepts_dtype(input, values.view().dtype, false) || (have == 0 && need > 0)) {
    fail("input '{}': expected {} values, but '{}' holds {}", input.name, input.dtype,
         path.string(), runtime::describe(values));
  }
  if (!std::ranges::equal(values.shape(), tensor.shape())) {
    warn(fmt::format("'{}' holds {}, which is cut or repeated to fill {}", path.string(),
                     runtime::describe(values), runtime::describe(tensor)));
  }
  for (int64_t done = 0; done < need; done += have) {
    std::memcpy(tensor.data<char>() + done, values.data<char>(), std::min(have, need - done));
  }
}

std::vector<Tensor> make_inputs(const Subject& subject, const fs::path& value_path) {
  std::vector<Tensor> tensors;
  int64_t number = 0;
  for (size_t i = 0; i < subject.signature.positional(); ++i) {
    const Parameter& input = subject.signature.inputs[i];
    const Tensor& tensor =
        tensors.emplace_back(runtime::to_dlpack(input.type), subject.shape(input));
    if (!subject.counts_as_input(input)) {
      std::memset(tensor.data<void>(), 0, runtime::dense_bytes(tensor));
      continue;
    }
    const fs::path file = value_path / (input.name + ".npy");
    if (std::error_code ignored; fs::exists(file, ignored)) {
      fill_from_file(tensor, input, file);
    } else {
      fill_with_pattern(tensor, input.type, number);
    }
    ++number;
  }
  return tensors;
}

/// One run of a kernel, with the tensors that it used.
struct Trial {
  Trial(const runtime::Kernel& kernel, std::vector<Tensor> tensors)
      : inputs(std::move(tensors)),
        arguments(inputs.begin(), inputs.end()),
        outputs(kernel.call(arguments, {})) {}

  std::vector<Tensor> inputs;
  std::vector<Argument> arguments;
  std::vector<Tensor> outputs;
};

void print_banner(const Subject& subject, const Target& target, const driver::Report& report) {
  const auto describe = [&](const Parameter& parameter) {
    const std::vector<int64_t> shape = subject.shape(parameter);
    return fmt::format("{}:{}[{}]", parameter.name, parameter.dtype,
                       fmt::join(shape.empty() ? std::vector<int64_t>{1} : shape, ", "));
  };
  std::vector<std::string> inputs;
  for (const Parameter& input : subject.signature.inputs) {
    if (subject.counts_as_input(input)) inputs.push_back(describe(input));
  }
  std::vector<std::string> outputs;
  for (const Parameter& output : subject.signature.outputs) outputs.push_back(describe(output));
  fmt::print("// GLOBALS: {} -> {}\n// BACKEND: {} (default)\n\n{}\n", fmt::join(inputs, ", "),
             fmt::join(outputs, ", "), target.backend.name, report.explanation);
}

/// After the trial, which was the warm-up: the mean over about a second.
double seconds_per_run(const runtime::Kernel& kernel, const Trial& trial) {
  const std::vector<DLTensor> outputs(trial.outputs.begin(), trial.outputs.end());
  const auto mean_of = [&](int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) kernel.call_into(trial.arguments, outputs, {});
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
  };
  const double once = mean_of(1);
  return once > 2 ? once : mean_of(static_cast<int>(std::clamp(1 / once, 1.0, 10000.0)));
}

std::vector<std::string> compare_checksums(const Subject& subject, const std::vector<double>& got,
                                           const std::vector<double>& want) {
  std::vector<std::string> failures;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    if (std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= 1e-5 * std::abs(want[i])) continue;
    failures.push_back(fmt::format("the checksum K/{} of '{}' is {}, but RESULT expects {}", i,
                                   subject.signature.outputs[i].name, got[i], want[i]));
  }
  return failures;
}

std::vector<std::string> compare_with_reference(const Subject& subject, const Trial& trial,
                                                const fs::path& value_path) {
  const auto reference = driver::compile(driver::find_backend("interpreter"), {subject.graph});
  const Trial want(reference->kernel, make_inputs(subject, value_path));
  std::vector<std::string> failures;
  for (size_t i = 0; i < want.outputs.size(); ++i) {
    const Parameter& output = subject.signature.outputs[i];
    if (const auto difference = find_difference(trial.outputs[i], want.outputs[i], output.type)) {
      failures.push_back(fmt::format("in '{}', {}", output.name, *difference));
    }
  }
  return failures;
}

/// As Python's json module writes a float.
std::string json_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const std::string text = fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void print_report(const std::vector<double>& checksums, double seconds, double flops,
                  std::string_view checked) {
  std::string results;
  for (size_t i = 0; i < checksums.size(); ++i) {
    results += fmt::format("\"K/{}\": {}, ", i, json_number(checksums[i]));
  }
  fmt::print("[EvalAgent] Results = {{{}\"TPR\": {:g}}}\n", results, seconds);
  fmt::print("[Antares] Average time cost / run = {:g} sec, {:g} gflops. (Checked: {})\n", seconds,
             flops / seconds / 1e9, checked);
}

Trial first_trial(const runtime::Kernel& kernel, std::vector<Tensor> inputs) {
  try {
    return {kernel, std::move(inputs)};
  } catch (const Error&) {
    fmt::print("[Antares] Incorrect compute kernel from evaluator.\n");
    throw;
  }
}

}  // namespace

void evaluate(const Evaluation& evaluation, const Target& target) {
  const Subject subject(evaluation.compute_v1);
  const std::vector<Parameter>& outputs = subject.signature.outputs;
  if (evaluation.checksums.size() > outputs.size()) {
    fail("RESULT has {} checksums, which is more than the program's outputs ({})",
         evaluation.checksums.size(), outputs.size());
  }
  const auto compiled = driver::compile(target.backend, {subject.graph, {}, {}, target.threads});
  if (evaluation.verbose) print_banner(subject, target, compiled->report);

  // Results are judged before the timing, whose runs would add to a scatter's target.
  const Trial trial = first_trial(compiled->kernel, make_inputs(subject, evaluation.value_path));
  std::vector<double> checksums;
  for (size_t i = 0; i < outputs.size(); ++i) {
    checksums.push_back(checksum(trial.outputs[i], outputs[i].type));
  }
  std::vector<std::string> failures = compare_checksums(subject, checksums, evaluation.checksums);
  if (evaluation.check) {
    std::ranges::move(compare_with_reference(subject, trial, evaluation.value_path),
                      std::back_inserter(failures));
  }

  std::string_view checked = failures.empty() ? "True" : "False";
  if (!evaluation.check && evaluation.checksums.empty()) checked = "None";
  print_report(checksums, seconds_per_run(compiled->kernel, trial), antares_flops(subject.graph),
               checked);
  if (!failures.empty()) fail("the check failed: {}", fmt::join(failures, "; "));
}

}  // namespace einforge::cli
