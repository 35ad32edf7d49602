#include "cli/run_function.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "cli/measure.h"
#include "cli/npy.h"
#include "driver/function_kernel.h"
#include "frontend/tvmscript/parse.h"
#include "ir/traverse.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/log.h"
#include "support/numbers.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

ir::PrimFunc choose_function(const frontend::Script& script, const RunOptions& run) {
  if (!run.function && script.functions.size() == 1) return script.functions.front();
  const std::string wanted = run.function.value_or("main");
  std::vector<std::string> names;
  for (const ir::PrimFunc& function : script.functions) {
    if (function.name == wanted) return function;
    names.push_back(function.name);
  }
  throw UsageError(fmt::format("there is no function '{}'; give --function with one of {}", wanted,
                               fmt::join(names, ", ")));
}

/// As its tensor holds them.
ir::Type element_type(const ir::Buffer& buffer) {
  return buffer->type.is_packed() || buffer->type.is_bool() ? ir::kUInt8 : buffer->type;
}

/// A value for each parameter of one call.
class Call {
 public:
  explicit Call(const ir::PrimFunc& function)
      : parameters_(function.parameters),
        arguments_(parameters_.size()),
        tensors_(parameters_.size()) {}

  /// A handle goes by its own name or its buffer's.
  [[nodiscard]] size_t position_of(const std::string& name) const {
    std::vector<std::string> names;
    for (const ir::Parameter& parameter : parameters_) names.push_back(runtime::name_of(parameter));
    size_t position = std::ranges::find(names, name) - names.begin();
    if (position == names.size()) {
      position = std::ranges::find(parameters_, name, &ir::Parameter::name) - parameters_.begin();
    }
    if (position == names.size()) {
      fail("the function has no parameter '{}'{}", name, did_you_mean(name, names));
    }
    return position;
  }

  void give(const std::string& name, const std::string& value) {
    const size_t i = position_of(name);
    if (arguments_[i]) throw UsageError(fmt::format("the parameter '{}' is given twice", name));
    if (parameters_[i].buffer) {
      give_tensor(i, value.ends_with(']') ? pattern(name, value, i) : read_npy(value));
    } else if (parameters_[i].declared.is_handle()) {
      fail("'{}' is a bare pointer, which the command cannot pass", name);
    } else if (const auto whole = to_number<int64_t>(value)) {
      arguments_[i] = *whole;
      sizes_.emplace(parameters_[i].var, ir::index(*whole));
    } else if (const auto real = to_number<double>(value)) {
      arguments_[i] = *real;
    } else {
      fail("argument '{}': expected a number, got '{}'", name, value);
    }
  }

  /// The symbols that are known so far, to plan for.
  [[nodiscard]] std::map<std::string, int64_t> sizes() const {
    std::map<std::string, int64_t> known;
    for (const auto& [symbol, size] : sizes_) {
      if (size->integer >= 0 && size->integer <= kMaxExtent) known[symbol->name] = size->integer;
    }
    return known;
  }

  std::vector<Argument> complete(const std::vector<bool>& written) {
    std::vector<Argument> all;
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const std::string& name = runtime::name_of(parameters_[i]);
      if (!arguments_[i] && !written[i]) {
        fail("'{}' has no value; give --input {}={}", name, name,
             parameters_[i].buffer ? "FILE.npy" : "NUMBER");
      }
      if (!arguments_[i]) give_tensor(i, zeros(parameters_[i].buffer));
      all.push_back(arguments_[i].value());
    }
    return all;
  }

  [[nodiscard]] Result result(size_t position) const {
    const ir::Buffer& buffer = parameters_[position].buffer;
    const Tensor& held = tensors_[position].value();
    Tensor copy(held.view().dtype, held.shape());
    runtime::copy_elements(held, copy);
    return {buffer->name, element_type(buffer), std::move(copy)};
  }

 private:
  static Tensor pattern(const std::string& name, const std::string& type, size_t number) {
    const frontend::Declaration declared = frontend::parse_declaration(name, type);
    std::vector<int64_t> shape;
    for (const frontend::Dim& dim : declared.shape) shape.push_back(dim.size);
    const auto element = frontend::storage_type(declared.dtype);
    if (!element) fail("{}", frontend::unknown_dtype_message(declared.dtype));
    Tensor tensor(runtime::to_dlpack(*element), shape);
    fill_with_pattern(tensor, *element, static_cast<int64_t>(number));
    return tensor;
  }

  [[nodiscard]] Tensor zeros(const ir::Buffer& buffer) const {
    std::vector<int64_t> shape;
    for (const ir::Expr& extent : ir::substitute(buffer->shape, sizes_)) {
      if (ir::as_int(extent).value_or(-1) < 0) {
        fail("the other arguments do not give the shape of '{}'; give it with --input",
             buffer->name);
      }
      shape.push_back(extent->integer);
    }
    if (buffer->type.is_packed() && !shape.empty()) {
      shape.back() = ceil_div(shape.back(), 8 / buffer->type.bits);
    }
    Tensor tensor(runtime::storage_dtype(buffer->type), shape);
    std::memset(tensor.data<void>(), 0, runtime::dense_bytes(tensor));
    return tensor;
  }

  void give_tensor(size_t position, Tensor tensor) {
    const ir::Buffer& buffer = parameters_[position].buffer;
    for (size_t d = 0; d < std::min(buffer->shape.size(), tensor.shape().size()); ++d) {
      if (buffer->shape[d].op() != ir::Op::Var || buffer->type.is_packed()) continue;
      sizes_.emplace(buffer->shape[d], ir::index(tensor.shape()[d]));
    }
    arguments_[position] = tensors_[position].emplace(std::move(tensor)).view();
  }

  std::vector<ir::Parameter> parameters_;
  std::vector<std::optional<Argument>> arguments_;
  std::vector<std::optional<Tensor>> tensors_;
  ir::ExprMap sizes_;
};

std::vector<Result> run_script(const ProgramOptions& options, const RunOptions& run,
                               const Target& target) {
  const ir::PrimFunc function = choose_function(frontend::parse_script(text_of(options)), run);
  Call call(function);
  for (const std::string& input : options.inputs) {
    const auto [name, value] = split_assignment(input, "--input", "NAME=FILE, TYPE or NUMBER");
    call.give(name, value);
  }
  std::vector<size_t> wanted;
  for (const std::string& name : options.outputs) {
    wanted.push_back(call.position_of(name));
    if (!function.parameters[wanted.back()].buffer) fail("the output '{}' is no buffer", name);
  }
  const auto choose = [&](const driver::Job& job) {
    return choose_plan(options, target.backend, job, {});
  };
  const driver::FunctionKernel kernel(
      target.backend, {function, !run.as_written, call.sizes(), choose, target.threads});
  if (!kernel.report().plan && (!options.plan.empty() || options.tune > 0)) {
    warn(fmt::format("no plan is used: {}", trim(kernel.report().explanation)));
  }
  kernel.call(call.complete(kernel.written()));

  for (size_t i = 0; options.outputs.empty() && i < function.parameters.size(); ++i) {
    if (kernel.written()[i]) wanted.push_back(i);
  }
  std::vector<Result> results;
  for (const size_t position : wanted) results.push_back(call.result(position));
  return results;
}

}  // namespace

std::vector<Result> run_function(const ProgramOptions& options, const RunOptions& run,
                                 const Target& target) {
  if (!options.constants.empty()) throw UsageError("TVMScript has no constants; use --input");
  if (target.debug) throw UsageError("to debug TVMScript, use --backend interpreter");
  try {
    return run_script(options, run, target);
  } catch (const ProgramError& mistake) {
    fail("in '{}': {}", options.file, mistake.what());
  }
}

}  // namespace einforge::cli
