#include "cli/evaluator.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <iterator>
#include <utility>

#include "cli/measure.h"
#include "cli/npy.h"
#include "cli/run_guard.h"
#include "driver/compile.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/log.h"
#include "support/numbers.h"

namespace einforge::cli {
namespace {

namespace fs = std::filesystem;

/// Antares uses a file's elements whatever its shape, and repeats them if they are too few.
void fill_from_file(const Tensor& tensor, const TensorType& input, const fs::path& path) {
  const Tensor values = read_npy(path);
  const int64_t have = runtime::dense_bytes(values);
  const int64_t need = input.bytes();
  const runtime::Parameter parameter{input.name, input.type, input.dtype};
  if (!runtime::accepts_dtype(parameter, values.view().dtype, false) || (have == 0 && need > 0)) {
    fail("input '{}': expected {} values, but '{}' holds {}", input.name, input.dtype,
         path.string(), runtime::describe(values));
  }
  const bool is_scalar = have == need && input.count() == 1;
  if (!is_scalar && !std::ranges::equal(values.shape(), tensor.shape())) {
    warn(fmt::format("'{}' holds {}, which is cut or repeated to fill {}", path.string(),
                     runtime::describe(values), runtime::describe(tensor)));
  }
  for (int64_t done = 0; done < need; done += have) {
    std::memcpy(tensor.data<char>() + done, values.data<char>(), std::min(have, need - done));
  }
}

/// The mean seconds of several runs.
double time_runs(Subject& subject, int runs, std::optional<double> timeout, bool dumps = false) {
  try {
    const RunGuard guard(timeout ? std::optional(*timeout * runs) : std::nullopt);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) subject.run(dumps);
    subject.mirror().wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
  } catch (const Error&) {
    fmt::print("{}", kNoResult);
    throw;
  }
}

/// After the warm-up: the mean over about a second.
double seconds_per_run(Subject& subject, std::optional<double> timeout) {
  const double once = time_runs(subject, 1, timeout);
  if (once > 2) return once;
  return time_runs(subject, static_cast<int>(std::clamp(1 / once, 1.0, 10000.0)), timeout);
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

}  // namespace

Evaluation::Evaluation(const Variables& variables, bool debug)
    : times_first_run(debug),
      check(variables.check.on_or(false)),
      value_path(variables.value_path.text().value_or(".")),
      dumps(variables.dumps.whole_number(0, 10000).value_or(0)) {
  if (!fs::is_directory(value_path)) variables.value_path.refuse("a folder");
  for (const std::string& sum : split_at_commas(variables.result.text().value_or(""))) {
    const auto value = to_number<double>(sum);
    if (!value) variables.result.refuse("numbers with commas between");
    checksums.push_back(*value);
  }
  if (const auto text = variables.timeout.text()) {
    timeout = to_number<double>(*text);
    if (!timeout || !(*timeout > 0)) variables.timeout.refuse("a number of seconds above 0");
    if (std::isinf(*timeout)) timeout.reset();
  }
}

Evaluator::Evaluator(Evaluation evaluation, Interface globals, const graph::Graph* graph)
    : evaluation_(std::move(evaluation)),
      globals_(std::move(globals)),
      flops_(graph == nullptr ? 0 : antares_flops(*graph)) {
  if (evaluation_.checksums.size() > globals_.outputs.size()) {
    fail("RESULT has {} checksums, which is more than the program's outputs ({})",
         evaluation_.checksums.size(), globals_.outputs.size());
  }
  int64_t number = 0;
  for (const TensorType& input : globals_.inputs) {
    Tensor tensor(runtime::to_dlpack(input.type), input.shape);
    const fs::path file = evaluation_.value_path / (input.name + ".npy");
    if (std::error_code ignored; fs::exists(file, ignored)) {
      fill_from_file(tensor, input, file);
    } else {
      fill_with_pattern(tensor, input.type, number);
    }
    inputs_.emplace(input.name, std::move(tensor));
    ++number;
  }
  if (!evaluation_.check) return;
  if (graph == nullptr) fail("CHECK needs the program, but the file has no `// COMPUTE_V1:` line");
  if (const std::string wanted = to_string(globals_of(*graph)); wanted != to_string(globals_)) {
    fail("CHECK needs GLOBALS to fit COMPUTE_V1, which gives {}", wanted);
  }
  reference_ = subject_of(driver::compile(driver::find_backend("interpreter"), {*graph}), *graph);
}

std::map<std::string, DLTensor> Evaluator::inputs() const {
  return {inputs_.begin(), inputs_.end()};
}

void Evaluator::give_inputs(const Subject& subject) const {
  for (const auto& [name, values] : inputs_) {
    std::memcpy(subject.find(name)->data<void>(), values.data<void>(),
                runtime::dense_bytes(values));
  }
  subject.mirror().send();
}

std::vector<std::string> Evaluator::compare_checksums(const std::vector<double>& got) const {
  const std::vector<double>& want = evaluation_.checksums;
  std::vector<std::string> failures;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    if (std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= 1e-5 * std::abs(want[i])) continue;
    failures.push_back(fmt::format("the checksum K/{} of '{}' is {}, but RESULT expects {}", i,
                                   globals_.outputs[i].name, got[i], want[i]));
  }
  return failures;
}

std::vector<std::string> Evaluator::compare_with_reference(const Subject& subject) const {
  give_inputs(*reference_);
  reference_->run(false);
  std::vector<std::string> failures;
  for (const TensorType& output : globals_.outputs) {
    const auto difference =
        find_difference(*subject.find(output.name), *reference_->find(output.name), output.type);
    if (difference) failures.push_back(fmt::format("in '{}', {}", output.name, *difference));
  }
  return failures;
}

double Evaluator::evaluate(Subject& subject, bool reports) const {
  give_inputs(subject);
  double seconds = time_runs(subject, 1, evaluation_.timeout, evaluation_.dumps > 0);
  try {
    subject.fetch();
  } catch (const Error&) {
    fmt::print("{}", kNoResult);
    throw;
  }

  // Results are judged after one run, since further ones would add to a scatter's target.
  std::vector<double> checksums;
  for (const TensorType& output : globals_.outputs) {
    checksums.push_back(checksum(*subject.find(output.name), output.type));
  }
  std::vector<std::string> failures = compare_checksums(checksums);
  if (reference_) std::ranges::move(compare_with_reference(subject), std::back_inserter(failures));
  std::string_view checked = failures.empty() ? "True" : "False";
  if (!reference_ && evaluation_.checksums.empty()) checked = "None";

  if (evaluation_.dumps > 1) time_runs(subject, evaluation_.dumps - 1, evaluation_.timeout, true);
  if (!evaluation_.times_first_run) seconds = seconds_per_run(subject, evaluation_.timeout);
  if (reports) print_report(checksums, seconds, flops_, checked);
  if (!failures.empty()) fail("the check failed: {}", fmt::join(failures, "; "));
  return seconds;
}

}  // namespace einforge::cli
