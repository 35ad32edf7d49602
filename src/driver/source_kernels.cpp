// The launches of a printed file, in the format that Antares saves.

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "codegen/source/function.h"
#include "driver/source_file.h"
#include "ir/traverse.h"
#include "lower/lower.h"

namespace einforge::driver {
namespace {

namespace source = codegen::source;

/// A launch has at least this many ranks if it has the tasks, so that other machines can share it.
constexpr int64_t kRanks = 64;

struct SavedTensor {
  std::string name;
  std::string description;  ///< "x:float32[2, 3]"
  ir::Expr value;           ///< Of an `alter` scalar, which is no tensor to Antares.
};

SavedTensor describe(const graph::Graph& graph, const graph::Port& port) {
  std::vector<int64_t> shape;
  for (const ir::Expr& extent : port.buffer->shape) {
    shape.push_back(std::max<int64_t>(graph.sample(extent), 0));
  }
  if (shape.empty()) shape.push_back(1);
  const ir::Type type = port.buffer->type;
  std::string dtype = port.declared_dtype;
  if (const auto input = graph.updated_input(port.buffer)) {
    dtype = graph.inputs[*input].declared_dtype;
  }
  if (dtype.empty()) {
    const bool is_opaque = type.code == ir::TypeCode::Opaque;
    dtype = is_opaque ? fmt::format("bits@{}", type.bits) : ir::to_string(type);
  }
  return {port.name,
          source::comment_text(fmt::format("{}:{}[{}]", port.name, dtype, fmt::join(shape, ", "))),
          port.default_value};
}

using ByName = std::map<std::string, std::string>;

std::string signature(const ByName& read, const ByName& written) {
  const auto list = [](const ByName& tensors) {
    std::string text;
    for (const auto& [name, description] : tensors)
      text += (text.empty() ? "" : ", ") + description;
    return text;
  };
  return fmt::format("{} -> {}", list(read), list(written));
}

class KernelPrinter {
 public:
  KernelPrinter(SourceFile& file, SourceFile::Lowered& lowered)
      : file_(file), lowered_(lowered), graph_(file.blueprint.graph) {}

  std::string print() {
    // Scratch is lowered as arguments, which keeps it from sharing its place and losing its name.
    ir::Module module = lowered_.variant->planned.module;
    name_tensors(module);
    const ir::Program named =
        lower::lower(module, file_.blueprint.machine, lower::ArgumentLayout::Dense);
    for (const auto phase : {&ir::Program::prepare, &ir::Program::run}) {
      const std::vector<ir::Launch>& launches = (lowered_.program.*phase).launches;
      for (size_t i = 0; i < launches.size(); ++i) {
        print_kernel(launches[i], (named.*phase).launches.at(i).buffers,
                     phase == &ir::Program::prepare);
      }
    }
    return text_;
  }

 private:
  void name_tensors(ir::Module& module) {
    source::Names names(file_.prelude.dialect());
    for (const auto* ports : {&graph_.inputs, &graph_.outputs, &graph_.constants}) {
      for (const graph::Port& port : *ports) {
        names.reserve(port.name);
        (ports == &graph_.constants ? constants_ : arguments_).push_back(describe(graph_, port));
      }
    }
    for (const graph::Port& port : graph_.outputs) {
      if (const auto input = graph_.updated_input(port.buffer)) {
        arguments_[*input] = describe(graph_, port);
      }
    }
    const auto scratch = [&](const ir::Buffer& buffer) {
      return describe(graph_, {names.take(buffer->name), buffer});
    };
    while (constants_.size() < module.constants.size()) {
      constants_.push_back(scratch(module.constants[constants_.size()]));
    }
    for (const ir::Buffer& buffer : ir::buffers_of(ir::seq({module.prepare, module.run}))) {
      const bool has_home = std::ranges::count(module.arguments, buffer) > 0 ||
                            std::ranges::count(module.constants, buffer) > 0;
      if (has_home || buffer->scope != ir::Scope::Global) continue;
      module.arguments.push_back(buffer);
      arguments_.push_back(scratch(buffer));
    }
  }

  [[nodiscard]] const SavedTensor* tensor_in(ir::Slot slot) const {
    if (slot.space == ir::Space::Private) return nullptr;
    return &(slot.space == ir::Space::Argument ? arguments_ : constants_).at(slot.index);
  }

  [[nodiscard]] std::vector<std::string> samples(const ir::Exprs& exprs) const {
    std::vector<std::string> texts;
    for (const ir::Expr& e : exprs) texts.push_back(std::to_string(graph_.sample(e)));
    return texts;
  }

  void print_kernel(const ir::Launch& launch, const std::vector<ir::Slot>& slots, bool prepares) {
    const std::vector<bool> is_written =
        source::written_buffers(lowered_.program.functions[launch.function]);
    ByName read;
    ByName written;
    for (size_t i = 0; i < slots.size(); ++i) {
      const SavedTensor* tensor = tensor_in(slots[i]);
      if (tensor == nullptr || tensor->value) continue;
      (is_written[i] ? written : read)[tensor->name] = tensor->description;
    }
    if (read.empty() && written.empty()) return;
    const std::string name = fmt::format("template_op_kernel{}", count_++);
    text_ += fmt::format("\n// {}\n// LOCAL: {} -- {}\n\n", std::string(75, '-'), name,
                         signature(read, written));
    text_ += file_.define(lowered_, launch);

    const int64_t tasks = std::max<int64_t>(graph_.sample(launch.tasks), 0);
    const int64_t most = std::max<int64_t>(kRanks, int64_t{8} * file_.blueprint.machine.threads);
    const int64_t ranks = launch.parallel ? std::clamp<int64_t>(tasks, 1, most) : 1;
    source::Lines lines;
    lines.add(fmt::format("extern \"C\" void {}(const int rank, void** args) {{", name));
    lines.add(fmt::format("// [thread_extent] __rank__ = {}", ranks));
    if (prepares) lines.add("// [prepare]");

    source::Names names = file_.names;
    std::vector<std::string> addresses;
    for (const ir::Slot slot : slots) {
      const SavedTensor* tensor = tensor_in(slot);
      std::string& address = addresses.emplace_back();
      if (tensor == nullptr) continue;
      if (tensor->value) {
        address = '&' + names.take(tensor->name);
        lines.add(fmt::format("const {} {} = {};", file_.prelude.type(tensor->value.type()),
                              address.substr(1), file_.prelude.literal(tensor->value)));
        continue;
      }
      const auto position = std::distance(read.begin(), read.find(tensor->name)) +
                            (read.contains(tensor->name)
                                 ? 0
                                 : std::distance(written.begin(), written.find(tensor->name)));
      address = fmt::format("args[{}]", position);
    }
    std::vector<std::string> scalars = samples(launch.scalars);
    for (const std::string_view rank : {"rank", "(rank + 1)"}) {
      std::string bound(rank == "rank" ? rank : "rank + 1");
      if (tasks != ranks) bound = fmt::format("{} * int64_t({})", rank, tasks);
      scalars.push_back(tasks != ranks && ranks > 1 ? fmt::format("{} / {}", bound, ranks) : bound);
    }
    const SourceFile::Call call = file_.call(lowered_, launch, addresses, scalars,
                                             samples(launch.private_bytes), "abort();", lines);
    lines.add_list((call.returns_status ? "const int status = " : "") + call.function,
                   call.arguments, ";");
    if (call.returns_status) {
      file_.notes_failures = true;
      lines.add("note_failure(status, fault);");
    }
    lines.add("}");
    text_ += lines.text();
  }

  SourceFile& file_;
  SourceFile::Lowered& lowered_;
  const graph::Graph& graph_;
  std::vector<SavedTensor> arguments_, constants_;  ///< By a slot's index.
  std::string text_;
  int count_ = 0;
};

}  // namespace

std::string print_globals(const graph::Graph& graph) {
  std::set<ir::Buffer> loaded;
  std::set<ir::Buffer> updated;
  for (const graph::Stage& stage : graph.stages) {
    for (const ir::Expr& load : stage.loads()) loaded.insert(load->buffer);
    if (stage.target) updated.insert(stage.target);
  }
  ByName inputs;
  for (const auto* ports : {&graph.inputs, &graph.constants}) {
    for (const graph::Port& port : *ports) {
      if (port.default_value || !loaded.contains(port.buffer) || updated.contains(port.buffer)) {
        continue;
      }
      inputs[port.name] = describe(graph, port).description;
    }
  }
  ByName outputs;
  for (const graph::Port& port : graph.outputs) {
    outputs[port.name] = describe(graph, port).description;
  }
  return fmt::format("// GLOBALS: {}\n", signature(inputs, outputs));
}

std::string print_saved_kernels(SourceFile& file) {
  const Blueprint& blueprint = file.blueprint;
  size_t chosen = 0;
  while (chosen + 1 < blueprint.variants.size() &&
         blueprint.variants[chosen].most < blueprint.graph.sizes.at(blueprint.size).sample) {
    ++chosen;
  }
  return KernelPrinter(file, file.variants[chosen]).print();
}

}  // namespace einforge::driver
