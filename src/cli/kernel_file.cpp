#include "cli/kernel_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>
#include <set>
#include <sstream>
#include <utility>

#include "cli/variables.h"
#include "frontend/declaration.h"
#include "ir/device_program.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"

namespace einforge::cli {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 28;

/// Takes `word`, and the spaces around it, off the front of `text`.
bool accept(std::string_view& text, std::string_view word) {
  if (!trim(text).starts_with(word)) return false;
  text = trim(trim(text).substr(word.size()));
  return true;
}

bool is_identifier(std::string_view name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::ranges::all_of(name, fits);
}

TensorType parse_tensor(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == 0 || colon > text.find('[') || !text.ends_with(']')) {
    fail("expected a tensor such as m:float32[6, 9], but found '{}'", text);
  }
  const frontend::Declaration declared =
      frontend::parse_declaration(std::string(trim(text.substr(0, colon))), text.substr(colon + 1));
  const std::optional<ir::Type> type = frontend::storage_type(declared.dtype);
  if (!type) throw Error(frontend::unknown_dtype_message(declared.dtype));
  TensorType tensor{declared.name, declared.dtype, *type, {}};
  for (const frontend::Dim& dim : declared.shape) tensor.shape.push_back(dim.size);
  if (!runtime::checked_bytes(tensor.shape, type->bytes())) {
    fail("'{}' is too large: {}", tensor.name, runtime::limits_text());
  }
  return tensor;
}

std::vector<TensorType> parse_tensors(std::string_view text) {
  std::vector<TensorType> tensors;
  for (text = trim(text); !text.empty(); accept(text, ",")) {
    const size_t end = std::min(text.find(']'), text.size() - 1) + 1;
    tensors.push_back(parse_tensor(text.substr(0, end)));
    text = trim(text.substr(end));
  }
  return tensors;
}

Interface parse_interface(std::string_view text) {
  const size_t arrow = text.find("->");
  if (arrow == std::string_view::npos) fail("expected ' -> ' between the inputs and the outputs");
  return {parse_tensors(text.substr(0, arrow)), parse_tensors(text.substr(arrow + 2))};
}

class Reader {
 public:
  explicit Reader(KernelFile& file) : file_(file) {}

  void read() {
    std::istringstream lines(file_.text);
    try {
      for (std::string line; std::getline(lines, line);) {
        ++line_;
        read_line(line);
      }
      if (has_globals_) check_reads();
    } catch (const Error& problem) {
      fail("in '{}', line {}: {}", file_.name, line_, problem.what());
    }
    if (!has_globals_) {
      fail("'{}' has no `// GLOBALS:` line, so it is not a saved kernel", file_.name);
    }
    // Only the printer's own file for a program with nothing to compute may have none.
    if (file_.kernels.empty() && file_.text.find("einforge_run(") == std::string::npos &&
        file_.text.find("// [empty]") == std::string::npos) {
      fail("'{}' has no `// LOCAL:` line, so it has no kernel to run", file_.name);
    }
  }

 private:
  void read_line(std::string_view line) {
    // An extent may follow code on its line.
    const size_t slashes = line.find("//");
    if (slashes == std::string_view::npos) return;
    std::string_view comment = line.substr(slashes + 2);
    if (!file_.kernels.empty()) {
      if (accept(comment, "[thread_extent]")) return read_extent(comment);
      if (accept(comment, "[shared_bytes]")) return read_shared_bytes(comment);
      if (accept(comment, "[scalar]")) return read_scalar(comment);
      if (accept(comment, "[value]")) return read_value(comment);
      if (accept(comment, "[check]")) return read_check(comment);
      if (trim(comment) == "[prepare]") file_.kernels.back().runs_once = true;
    }
    if (!trim(line).starts_with("//")) return;
    if (accept(comment, "LOCAL:")) return read_local(comment);
    if (file_.kernels.empty()) read_header(comment);
  }

  void read_header(std::string_view comment) {
    Header& header = file_.header;
    if (!has_globals_ && accept(comment, "GLOBALS:")) {
      file_.globals = parse_interface(comment);
      has_globals_ = true;
      for (const TensorType& tensor : file_.globals.arguments()) {
        add_tensor(tensor);
        filled_.insert(tensor.name);
      }
    } else if (header.backend.empty() && accept(comment, "BACKEND:")) {
      header.backend = trim(comment.substr(0, comment.find('(')));
    } else if (!header.compute_v1 && accept(comment, "COMPUTE_V1:") && !comment.empty()) {
      header.compute_v1 = comment;
    } else if (!header.values && accept(comment, "VAMAP:") && !comment.empty()) {
      header.values = comment;
    } else if (!header.arch && accept(comment, "ARCH:") && !comment.empty()) {
      header.arch = comment;
    }
  }

  void read_local(std::string_view comment) {
    const size_t dashes = comment.find("--");
    const std::string_view name = trim(comment.substr(0, dashes));
    if (dashes == std::string_view::npos || !is_identifier(name)) {
      fail("expected `// LOCAL: NAME -- INPUTS -> OUTPUTS`");
    }
    const LocalKernel& kernel = file_.kernels.emplace_back(
        LocalKernel{std::string(name), parse_interface(comment.substr(dashes + 2)), line_});
    for (const TensorType& tensor : kernel.interface.arguments()) add_tensor(tensor);
    for (const TensorType& tensor : kernel.interface.outputs) filled_.insert(tensor.name);
    extents_.clear();
  }

  void read_extent(std::string_view comment) {
    const std::string axis(trim(comment.substr(0, comment.find('='))));
    const bool is_block = axis.starts_with("blockIdx.");
    const size_t dimension = axis.empty() ? 3 : std::string_view("xyz").find(axis.back());
    const bool is_of_grid = (is_block || axis.starts_with("threadIdx.")) && dimension < 3;
    if (!is_of_grid && !axis.starts_with("__rank__")) return;
    const int least = is_block ? 0 : 1;
    const auto extent =
        accept(comment, axis) && accept(comment, "=") ? to_number<int>(comment) : std::nullopt;
    if (!extent || *extent < least) {
      fail("expected `{} = N`, with a whole number of {} or more", is_of_grid ? axis : "__rank__",
           least);
    }
    LocalKernel& kernel = file_.kernels.back();
    if (const int above = extents_.emplace(axis, *extent).first->second; above != *extent) {
      fail("the extent of {} is {} here, but {} above", kernel.name, *extent, above);
    }
    if (is_block && is_of_grid) {
      kernel.blocks[dimension] = *extent;
    } else {
      (is_of_grid ? kernel.threads[dimension] : kernel.ranks) = *extent;
    }
  }

  void read_shared_bytes(std::string_view comment) {
    const auto bytes = to_number<int>(comment);
    if (!bytes || *bytes < 0) fail("expected `[shared_bytes] N`, with a whole number");
    file_.kernels.back().shared_bytes = *bytes;
  }

  void read_scalar(std::string_view comment) {
    comment.remove_prefix(std::min(comment.rfind(':'), comment.size()));
    const ir::Type type = accept(comment, ":int32")   ? ir::kInt32
                          : accept(comment, ":int64") ? ir::kInt64
                                                      : ir::kHandle;
    const auto value = accept(comment, "=") ? to_number<int64_t>(comment) : std::nullopt;
    if (!type.is_integer() || !value || ir::wrap_to(type, *value) != *value) {
      fail("expected `[scalar] NAME:int32 = N` or the same with int64, with a number that fits");
    }
    file_.kernels.back().scalars.push_back({type, *value});
  }

  void read_value(std::string_view comment) {
    const std::string name(trim(comment.substr(0, comment.find('='))));
    const auto tensor = std::ranges::find(file_.tensors, name, &TensorType::name);
    const bool is_number = tensor != file_.tensors.end() && tensor->count() == 1 &&
                           (tensor->type.is_float() || tensor->type.is_integer());
    if (!is_number || !accept(comment, name) || !accept(comment, "=") ||
        !(tensor->type.is_float() ? to_number<double>(comment).has_value()
                                  : to_number<int64_t>(comment).has_value())) {
      fail("expected `[value] NAME = NUMBER`, for a tensor of one element");
    }
    file_.values[name] = comment;
    filled_.insert(name);
  }

  void read_check(std::string_view comment) {
    LocalKernel& kernel = file_.kernels.back();
    const std::vector<TensorType>& outputs = kernel.interface.outputs;
    if (outputs.empty() || outputs.back().type != ir::kInt32 ||
        outputs.back().count() != ir::kFaultWords) {
      fail("{} has a check, so its last output must be int32[{}]", kernel.name, ir::kFaultWords);
    }
    kernel.checks.emplace_back(comment);
  }

  void add_tensor(const TensorType& tensor) {
    const auto known = std::ranges::find(file_.tensors, tensor.name, &TensorType::name);
    if (known == file_.tensors.end()) {
      file_.tensors.push_back(tensor);
    } else if (known->type != tensor.type || known->count() != tensor.count()) {
      fail("{} does not match {} above", to_string(tensor), to_string(*known));
    }
  }

  void check_reads() {
    for (const LocalKernel& kernel : file_.kernels) {
      line_ = kernel.line;
      for (const TensorType& tensor : kernel.interface.inputs) {
        if (filled_.contains(tensor.name) || tensor.count() == 0) continue;
        fail("{} reads '{}', which is not in GLOBALS and which no kernel writes", kernel.name,
             tensor.name);
      }
    }
  }

  KernelFile& file_;
  int line_ = 0;
  bool has_globals_ = false;
  std::map<std::string, int> extents_;  ///< Of the last kernel.
  std::set<std::string> filled_;
};

}  // namespace

std::string rule() { return "// " + std::string(75, '-'); }

int64_t TensorType::count() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string to_string(const TensorType& tensor) {
  return fmt::format(
      "{}:{}[{}]", tensor.name, tensor.dtype,
      fmt::join(tensor.shape.empty() ? std::vector<int64_t>{1} : tensor.shape, ", "));
}

std::vector<TensorType> Interface::arguments() const {
  std::vector<TensorType> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  return all;
}

std::string to_string(const Interface& interface) {
  const auto side = [](const std::vector<TensorType>& tensors) {
    std::string text;
    for (const TensorType& tensor : tensors) text += (text.empty() ? "" : ", ") + to_string(tensor);
    return text;
  };
  return side(interface.inputs) + " -> " + side(interface.outputs);
}

KernelFile parse_kernel_file(std::string_view bytes, std::string name) {
  KernelFile file{std::move(name), decode_text(bytes)};
  // A driver takes a C string, so it would silently lose the rest.
  if (const size_t null = file.text.find('\0'); null != std::string::npos) {
    fail("in '{}', line {}: there is a null character", file.name,
         1 + std::ranges::count(file.text.substr(0, null), '\n'));
  }
  Reader(file).read();
  return file;
}

KernelFile read_kernel_file(const std::filesystem::path& path) {
  return parse_kernel_file(read_file(path, kMaxFileBytes), path.string());
}

std::string with_header(const Interface& globals, const Header& header, std::string_view code) {
  std::string text =
      fmt::format("// GLOBALS: {}\n// BACKEND: {} ({})\n// CONFIG: {}\n// COMPUTE_V1: {}\n",
                  to_string(globals), header.backend, header.device, header.config.value_or("null"),
                  header.compute_v1.value_or(""));
  if (header.values) text += fmt::format("// VAMAP: {}\n", *header.values);
  return fmt::format("{}\n\n{}\n", text, trim(code));
}

std::string trailer(const Performance& performance) {
  std::string text =
      fmt::format("\n// Saved Perf = {:e} sec / run; Step Produced = {}; Planned Steps = {};\n",
                  performance.seconds, performance.step, performance.planned_steps);
  if (performance.completed) {
    text += fmt::format("// Antares Tuning Completed in {} steps.\n", performance.planned_steps);
  }
  return text;
}

}  // namespace einforge::cli
