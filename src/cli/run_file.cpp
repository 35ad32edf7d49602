#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/measure.h"
#include "cli/npy.h"
#include "driver/compile.h"
#include "frontend/einsum.h"
#include "frontend/limits.h"
#include "runtime/view.h"
#include "support/error.h"
#include "support/files.h"

namespace einforge::cli {
namespace {

constexpr int64_t kElementsShown = 16;

graph::Graph graph_of(const std::filesystem::path& path, const frontend::EinsumProgram& program) {
  try {
    return frontend::build_graph(program);
  } catch (const ProgramError& mistake) {
    fail("in '{}': {}", path.string(), mistake.what());
  }
}

void print_result(const runtime::Parameter& output, const Tensor& tensor) {
  const int64_t count = runtime::element_count(tensor);
  std::vector<std::string> shown;
  for (int64_t i = 0; i < std::min(count, kElementsShown); ++i) {
    shown.push_back(element_text(tensor, output.type, i));
  }
  if (count > kElementsShown) shown.emplace_back("...");
  fmt::print("{}: {} = [{}]\n", output.name, runtime::describe(tensor), fmt::join(shown, ", "));
}

}  // namespace

void run_file(const std::filesystem::path& program, const std::vector<TensorFile>& inputs,
              const std::vector<TensorFile>& outputs, const Target& target) {
  frontend::EinsumProgram parts;
  parts.text = read_file(program, 2 * frontend::kMaxTextBytes);  // UTF-16 takes twice the room.
  std::vector<Tensor> tensors;
  for (const auto& [name, path] : inputs) {
    const Tensor& tensor = tensors.emplace_back(read_npy(path));
    parts.inputs.push_back(frontend::parse_declaration(name, runtime::describe(tensor)));
  }
  for (const TensorFile& output : outputs) parts.outputs.push_back(output.name);
  const graph::Graph graph = graph_of(program, parts);

  // A path that cannot be written is found before the work, and none is replaced until all can be.
  std::list<AtomicFile> files;
  for (const TensorFile& output : outputs) files.emplace_back(output.path);

  const auto compiled = driver::compile(target.backend, {graph, {}, {}, target.threads});
  const std::vector<Tensor> results =
      compiled->kernel.call(std::vector<Argument>(tensors.begin(), tensors.end()), {});

  size_t next = 0;
  for (AtomicFile& file : files) {
    write_npy(file, results[next++]);
    file.sync();
  }
  for (AtomicFile& file : files) file.commit();
  for (size_t i = 0; i < results.size(); ++i) {
    print_result(compiled->kernel.signature().outputs[i], results[i]);
  }
}

}  // namespace einforge::cli
