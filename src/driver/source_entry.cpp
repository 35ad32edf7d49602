// The functions at the end of a printed file, which run the whole program.

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "codegen/source/expressions.h"
#include "codegen/source/function.h"
#include "driver/source_file.h"
#include "ir/traverse.h"
#include "lower/legalize.h"
#include "support/integer.h"

namespace einforge::driver {
namespace {

namespace source = codegen::source;

using Lowered = SourceFile::Lowered;

/// Where einforge_prepare keeps the constants that a run reads, and all that it packs.
class PreparedLayout {
 public:
  explicit PreparedLayout(const SourceFile& file) : given_(file.blueprint.graph.constants.size()) {
    for (const Lowered& lowered : file.variants) {
      const ir::Program& program = lowered.program;
      for (size_t i = given_; i < program.constant_bytes.size(); ++i) add(lowered, i);
      for (const ir::Launch& launch : program.run.launches) {
        for (const ir::Slot slot : launch.buffers) {
          if (slot.space == ir::Space::Constant) add(lowered, slot.index);
        }
      }
    }
  }

  [[nodiscard]] std::optional<int64_t> offset(const Lowered& lowered, size_t constant) const {
    const auto found = offsets_.find(key(lowered, constant));
    return found == offsets_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] int64_t bytes() const { return std::max(end_, kAlignment); }

  static constexpr int64_t kAlignment = 64;

 private:
  using Key = std::pair<const Lowered*, size_t>;

  /// All variants share the constants as they were given.
  [[nodiscard]] Key key(const Lowered& lowered, size_t constant) const {
    return {constant < given_ ? nullptr : &lowered, constant};
  }

  void add(const Lowered& lowered, size_t constant) {
    if (!offsets_.emplace(key(lowered, constant), end_).second) return;
    end_ += round_up(lowered.program.constant_bytes[constant], kAlignment);
  }

  size_t given_;
  std::map<Key, int64_t> offsets_;
  int64_t end_ = 0;
};

/// Prints one function that takes tensors and launches kernels.
class EntryPrinter {
 public:
  EntryPrinter(SourceFile& file, const PreparedLayout& layout)
      : file_(file),
        graph_(file.blueprint.graph),
        layout_(layout),
        names_(file.names),
        values_(file.prelude, names_, lines_) {}

  std::string print_prepare() {
    std::vector<std::string> parameters;
    for (const graph::Port& port : graph_.constants) {
      given_.push_back(declare(port, false, parameters));
    }
    parameters.emplace_back("[[maybe_unused]] char* block");
    lines_.add_list("static int pack_constants", parameters, " {");
    const Lowered& any = file_.variants.front();
    for (size_t i = 0; i < given_.size(); ++i) {
      const auto offset = layout_.offset(any, i);
      if (!offset || any.program.constant_bytes[i] == 0) continue;
      lines_.add(fmt::format("__builtin_memcpy(block + {}, {}, {});", *offset, given_[i],
                             any.program.constant_bytes[i]));
    }
    for (const Lowered& lowered : file_.variants) {
      if (lowered.program.prepare.launches.empty()) continue;
      if (file_.variants.size() > 1) lines_.add("{");
      print_phase(lowered, lowered.program.prepare);
      if (file_.variants.size() > 1) lines_.add("}");
    }
    lines_.add("return 0;");
    lines_.add("}");
    lines_.add("");

    lines_.add("// Call this once. Release *prepared with free().");
    parameters.back() = "void** prepared";
    lines_.add_list("extern \"C\" int einforge_prepare", parameters, " {");
    lines_.add(fmt::format("*prepared = aligned_alloc({}, {});", PreparedLayout::kAlignment,
                           layout_.bytes()));
    lines_.add(fmt::format("if (*prepared == nullptr) return {};", SourceFile::kNoMemory));
    given_.emplace_back("static_cast<char*>(*prepared)");
    lines_.add_list("return pack_constants", given_, ";");
    lines_.add("}");
    return lines_.text() + '\n';
  }

  std::string print_run() {
    const std::vector<std::string> parameters = run_parameters();
    lines_.add("// Runs the whole program. Gives 0, or a status for einforge_message.");
    lines_.add_list("extern \"C\" int einforge_run", parameters, " {");
    for (const graph::Size& size : graph_.sizes) {
      lines_.add(
          fmt::format("if ({} < 0) return {};", values_.text(size.var), SourceFile::kNegativeSize));
    }
    for (const auto& [holds, message] : graph_.requirements) {
      lines_.add(fmt::format("if ({}) return {};", text(ir::logical_not(holds)),
                             file_.status_of(message)));
    }
    if (!graph_.constants.empty()) {
      lines_.add("[[maybe_unused]] const char* block = static_cast<const char*>(prepared);");
    }
    for (const Lowered& lowered : file_.variants) {
      const bool is_last = &lowered == &file_.variants.back();
      if (!is_last) {
        lines_.add(fmt::format("if ({} <= {}) {{", text(graph_.sizes[file_.blueprint.size].var),
                               lowered.variant->most));
      }
      print_phase(lowered, lowered.program.run);
      lines_.add("return 0;");
      lines_.add("}");
    }
    return lines_.text();
  }

 private:
  /// Gives the address of the tensor.
  std::string declare(const graph::Port& port, bool is_written,
                      std::vector<std::string>& parameters, bool is_used = false) {
    const std::string name = names_.take(port.name);
    const std::string type = port.default_value
                                 ? file_.prelude.type(port.buffer->type)
                                 : source::pointer_type(file_.prelude, port.buffer, is_written);
    parameters.push_back(fmt::format("{}{} {}", is_used ? "" : "[[maybe_unused]] ", type, name));
    return port.default_value ? '&' + name : name;
  }

  [[nodiscard]] bool is_used(size_t argument) const {
    for (const Lowered& lowered : file_.variants) {
      for (const ir::Launch& launch : lowered.program.run.launches) {
        for (const auto [space, index] : launch.buffers) {
          if (space == ir::Space::Argument && std::cmp_equal(index, argument)) return true;
        }
      }
    }
    return false;
  }

  std::vector<std::string> run_parameters() {
    std::vector<std::string> parameters;
    if (!graph_.constants.empty()) parameters.emplace_back("const void* prepared");
    for (const graph::Port& port : graph_.inputs) {
      const bool is_updated =
          std::ranges::count(graph_.stages, port.buffer, &graph::Stage::target) > 0;
      arguments_.push_back(declare(port, is_updated, parameters, is_used(arguments_.size())));
    }
    for (const graph::Port& port : graph_.outputs) {
      const bool is_passed = !graph_.updated_input(port.buffer);
      arguments_.push_back(is_passed ? declare(port, true, parameters, is_used(arguments_.size()))
                                     : "");
    }
    for (const graph::Size& size : graph_.sizes) {
      const std::string name = names_.take(size.var->name);
      values_.name(size.var, name);
      parameters.push_back("int64_t " + name);
    }
    return parameters;
  }

  /// An expression of named sizes. The printer's helpers cover what is usual, and read better than
  /// the legalised form.
  std::string text(ir::Expr e) {
    bool is_legal = true;
    ir::visit({e}, [&](const ir::Expr& node) {
      const ir::Op op = node.op();
      is_legal &= op != ir::Op::Div && op != ir::Op::Shl && op != ir::Op::Shr &&
                  (node.type().is_index() || node.type().is_bool());
      return is_legal;
    });
    if (!is_legal) {
      const ir::Buffer holder = ir::make_buffer("", e.type(), {});
      const ir::Stmt legal = lower::legalize(ir::store(holder, {}, e), file_.blueprint.machine);
      e = ir::own_exprs(legal).front();
    }
    std::string result;
    values_.in_block({e}, [&] { result = values_.text(e); });
    return result;
  }

  std::vector<std::string> texts(const ir::Exprs& exprs) {
    std::vector<std::string> list;
    for (const ir::Expr& e : exprs) list.push_back(text(e));
    return list;
  }

  [[nodiscard]] std::string address(const Lowered& lowered, ir::Slot slot) const {
    switch (slot.space) {
      case ir::Space::Argument: return arguments_[slot.index];
      case ir::Space::Constant:
        if (std::cmp_less(slot.index, given_.size())) return given_[slot.index];
        return fmt::format("(block + {})", layout_.offset(lowered, slot.index).value());
      case ir::Space::Shared: return fmt::format("shared[{}]", slot.index);
      default: return "";
    }
  }

  void print_phase(const Lowered& lowered, const ir::Phase& phase) {
    const std::string out_of_memory = fmt::format("return {};", SourceFile::kNoMemory);
    if (!phase.shared_bytes.empty()) {
      file_.uses_shared_scratch = true;
      const std::vector<std::string> bytes = texts(phase.shared_bytes);
      lines_.add(fmt::format("void* shared[{}];", bytes.size()));
      lines_.add(fmt::format("if (!shared_scratch.divide({{{}}}, shared)) {}",
                             fmt::join(bytes, ", "), out_of_memory));
    }
    for (const ir::Launch& launch : phase.launches) {
      std::vector<std::string> addresses;
      for (const ir::Slot slot : launch.buffers) addresses.push_back(address(lowered, slot));
      const std::string tasks = text(launch.tasks);
      std::vector<std::string> scalars = texts(launch.scalars);
      scalars.push_back(launch.parallel ? "first" : "0");
      scalars.push_back(launch.parallel ? "last" : tasks);
      const std::vector<std::string> private_bytes = texts(launch.private_bytes);
      const bool has_checks =
          !ir::check_messages(lowered.program.functions[launch.function]).empty();
      const bool needs_block = !launch.parallel && (has_checks || !private_bytes.empty());

      std::string task_runner;
      if (launch.parallel) {
        file_.uses_threads = true;
        task_runner = names_.take("run_" + launch.label);
        lines_.add(fmt::format("const auto {} = [&](int64_t first, int64_t last) {{", task_runner));
      }
      if (needs_block) lines_.add("{");
      const SourceFile::Call call =
          file_.call(lowered, launch, addresses, scalars, private_bytes, out_of_memory, lines_);
      if (!call.returns_status) {
        lines_.add_list(call.function, call.arguments, ";");
        if (launch.parallel) lines_.add("return 0;");
      } else if (launch.parallel) {
        lines_.add_list("return " + call.function, call.arguments, ";");
      } else {
        lines_.add_list("if (int status = " + call.function, call.arguments, ") return status;");
      }
      if (needs_block) lines_.add("}");
      if (launch.parallel) {
        lines_.add("};");
        lines_.add_list("if (int status = share_tasks", {tasks, task_runner}, ") return status;");
      }
    }
  }

  SourceFile& file_;
  const graph::Graph& graph_;
  const PreparedLayout& layout_;
  source::Names names_;
  source::Lines lines_;
  source::ExprPrinter values_;
  std::vector<std::string> arguments_;  ///< Their addresses.
  std::vector<std::string> given_;      ///< The constants, where they are parameters.
};

std::string print_messages(const std::vector<std::string>& messages) {
  source::Lines lines;
  lines.add("extern \"C\" const char* einforge_message(int status) {");
  lines.add("switch (status) {");
  lines.add("case 0: return \"success\";");
  for (size_t i = 0; i < messages.size(); ++i) {
    lines.add(fmt::format("case {}: return {};", i + 1, source::string_literal(messages[i])));
  }
  lines.add("default: return \"an unknown status\";");
  lines.add("}");
  lines.add("}");
  return lines.text();
}

}  // namespace

std::string print_entry_points(SourceFile& file) {
  std::string text = "\n";
  for (Lowered& lowered : file.variants) {
    for (const ir::Phase* phase : {&lowered.program.prepare, &lowered.program.run}) {
      for (const ir::Launch& launch : phase->launches) text += file.define(lowered, launch);
    }
  }
  const PreparedLayout layout(file);
  if (!file.blueprint.graph.constants.empty()) text += EntryPrinter(file, layout).print_prepare();
  const std::string run = EntryPrinter(file, layout).print_run();
  return fmt::format("{}{}\n{}", text, print_messages(file.messages), run);
}

}  // namespace einforge::driver
