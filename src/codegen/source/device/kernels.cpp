#include <fmt/ranges.h>

#include <algorithm>
#include <variant>

#include "codegen/source/device/values.h"
#include "codegen/source/device_source.h"
#include "ir/group_product.h"
#include "ir/intrinsics.h"
#include "ir/queries.h"
#include "ir/traverse.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::codegen::source {
namespace {

using ir::Expr;
using ir::Op;
using ir::Stmt;

/// The expressions that are printed directly within one pair of braces.
void add_roots(const Stmt& stmt, ir::Exprs& roots) {
  if (!stmt) return;
  for (const Expr& e : ir::own_exprs(stmt)) roots.push_back(e);
  if (ir::is_loop(stmt) || ir::as<ir::If>(stmt)) return;
  for (const Stmt& child : ir::children_of(stmt)) add_roots(child, roots);
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

/// Indents by the braces, and leaves out the lines that an empty placeholder has left.
std::string laid_out(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (!line.empty()) lines.add(line);
  }
  return lines.text();
}

class KernelPrinter {
 public:
  KernelPrinter(Table& table, const ir::DeviceFunction& function)
      : table_(table),
        function_(function),
        reserved_(table.spell("reserved")),
        names_(reserved_),
        values_(table, names_, lines_, function, [this](const Stmt& stmt) { block(stmt); }) {
    names_.reserve(function.name);
    for (const ir::DeviceRoutine& routine : function.routines) names_.reserve(routine.name);
    for (const Expr& call : ir::collect(ir::exprs_of(function.body), Op::Call))
      names_.reserve(call->name);
  }

  std::string routine(const ir::DeviceRoutine& routine) {
    std::vector<std::string> parameters;
    for (const Expr& parameter : routine.parameters)
      parameters.push_back(values_.type(parameter.type()) + ' ' + bind(parameter));
    const ir::Type type = routine.value.type();
    values_.in_block({routine.value}, [&] {
      lines_.add(table_.spell("return", {type, {values_.whole(routine.value)}}));
    });
    return laid_out(
        table_.spell("routine", {type, {routine.name, joined(parameters, ", "), lines_.text()}}));
  }

  std::string kernel(device::KernelInfo& info) {
    info = {function_.name, function_.threads, function_.shared_bytes(),
            static_cast<int>(function_.buffers.size())};
    const auto [x, y, z] = function_.threads;
    Rows parts{{"name", function_.name},
               {"x", std::to_string(x)},
               {"y", std::to_string(y)},
               {"z", std::to_string(z)},
               {"threads", std::to_string(x * y * z)},
               {"shared_bytes", std::to_string(info.shared_bytes)},
               {"fields", ""}};
    declare_parameters(info, parts);
    parts["shared"] = declare_shared();
    block(function_.body, [&] { declare_ids(); });
    parts["body"] = lines_.text();
    return laid_out(table_.spell("kernel", {.named = parts}));
  }

 private:
  std::string bind(const Expr& var) {
    const std::string& name = declared_.emplace_back(names_.take(var->name));
    values_.name(var, name);
    return name;
  }

  std::string bind(const ir::Buffer& buffer) {
    const std::string& name = declared_.emplace_back(names_.take(buffer->name));
    values_.name(buffer, name);
    return name;
  }

  void declare_parameters(device::KernelInfo& info, Rows& parts) {
    std::vector<std::string> buffers;
    std::vector<std::string> scalars;
    for (const ir::Buffer& buffer : function_.buffers) {
      buffers.push_back(
          table_.spell(buffers.size() < function_.read_only ? "input" : "output",
                       {buffer->type, {bind(buffer), std::to_string(buffers.size())}}));
    }
    for (const Expr& scalar : function_.scalars) {
      const ir::Type type = values_.concrete(scalar.type());
      info.scalars.push_back({static_cast<uint8_t>(type.is_float() ? kDLFloat : kDLInt),
                              static_cast<uint8_t>(type.bits), 1});
      scalars.push_back(
          table_.spell("scalar", {type,
                                  {bind(scalar), std::to_string(scalars.size()),
                                   std::to_string(buffers.size() + scalars.size())}}));
    }
    for (size_t i = 0; table_.has("field") && i < buffers.size(); ++i)
      parts["fields"] += table_.spell("field", {.operands = {std::to_string(i)}}) + '\n';
    parts["buffers"] = joined(buffers, "\n");
    parts["scalars"] = scalars.empty() || !table_.has("scalars")
                           ? joined(scalars, "\n")
                           : table_.spell("scalars", {.operands = {joined(scalars, " ")}});
    buffers.insert(buffers.end(), scalars.begin(), scalars.end());
    if (table_.has("last_parameters")) buffers.push_back(table_.spell("last_parameters"));
    parts["parameters"] = joined(buffers, ", ");
  }

  std::string declare_shared() {
    const bool is_pooled =
        table_.has("pool") && function_.shared_bytes() > std::stoll(table_.spell("unpooled_bytes"));
    std::vector<std::string> lines;
    const bool has_groups =
        std::ranges::any_of(ir::collect(ir::exprs_of(function_.body), Op::Intrinsic),
                            [](const Expr& e) { return e->is(ir::Intrinsic::GroupProduct); });
    // Their tiles are whole multiples of this, and are all that such a kernel shares.
    const Rows named{{"alignment", std::to_string(has_groups ? ir::GroupProduct::kAlignment
                                                             : ir::kDeviceAlignment)}};
    if (is_pooled) lines.push_back(table_.spell("pool", {.named = named}));
    int64_t offset = 0;
    for (const ir::Buffer& buffer : function_.shared) {
      const int64_t count = buffer->shape[0]->integer;
      lines.push_back(
          table_.spell(is_pooled ? "pooled" : "shared",
                       {.type = values_.concrete(buffer->type),
                        .operands = {bind(buffer), std::to_string(count), std::to_string(offset)},
                        .named = named}));
      offset += round_up(count * buffer->type.bytes(), ir::kDeviceAlignment);
    }
    return joined(lines, "\n");
  }

  void declare_ids() {
    const ir::Exprs used = ir::collect(ir::exprs_of(function_.body), Op::Var);
    const ir::Type type = values_.concrete(ir::kIndex);
    int step = 1;
    for (size_t axis = 0; axis < function_.threads.size(); ++axis) {
      const Filling along{
          type,
          {std::string(1, "xyz"[axis]), std::to_string(axis), std::to_string(2 - axis),
           std::to_string(step), std::to_string(function_.threads[axis])}};
      for (const auto& [id, key] : {std::pair(function_.block_ids[axis], "block_id"),
                                    std::pair(function_.thread_ids[axis], "thread_id")}) {
        if (std::ranges::count(used, id) == 0) continue;
        lines_.add(fmt::format("{} {} = {};", table_.spell("constant", {type}), bind(id),
                               table_.spell(key, along)));
      }
      step *= function_.threads[axis];
    }
  }

  /// What is between two braces. `open` may declare more.
  void block(const Stmt& body, const std::function<void()>& open = [] {}) {
    ir::Exprs roots;
    add_roots(body, roots);
    const size_t before = declared_.size();
    values_.in_block(roots, [&] {
      open();
      print(body);
    });
    for (; declared_.size() > before; declared_.pop_back()) names_.release(declared_.back());
  }

  void print(const Stmt& stmt) {
    if (stmt) std::visit([this](const auto& node) { this->print_node(node); }, stmt->node);
  }

  static void print_node(const auto& /*other*/) { internal_error("a statement was not lowered"); }

  void print_node(const ir::Seq& seq) {
    for (const Stmt& stmt : seq.stmts) print(stmt);
  }

  /// A loop's body may overwrite what was loaded before it, and then run again.
  void forget_what_changes(const Stmt& body) {
    bool has_effect = false;
    ir::visit(body, [&](const Stmt& stmt) {
      if (const auto* write = ir::as<ir::Store>(stmt)) values_.forget_readers_of(write->buffer);
      has_effect |=
          std::ranges::any_of(ir::own_exprs(stmt), [](const Expr& e) { return e->has_effect; });
    });
    if (has_effect) values_.forget_readers_of(nullptr);
  }

  void print_node(const ir::For& loop) {
    const std::string begin = values_.text(loop.begin);
    const std::string end = values_.held(loop.end);
    forget_what_changes(loop.body);
    block(loop.body, [&] {
      if (loop.kind == ir::LoopKind::Unrolled && table_.has("unroll"))
        lines_.add(table_.spell("unroll"));
      lines_.add(fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1}) {{", values_.type(ir::kIndex),
                             bind(loop.var), begin, end));
    });
    lines_.add("}");
  }

  void print_node(const ir::While& loop) {
    forget_what_changes(loop.body);
    // The condition may need statements of its own.
    lines_.add("for (;;) {");
    block(loop.body, [&] {
      lines_.add(fmt::format("if ({}) break;", values_.whole(ir::logical_not(loop.condition))));
    });
    lines_.add("}");
  }

  void print_node(const ir::If& branch) {
    lines_.add(fmt::format("if ({}) {{", values_.whole(branch.condition)));
    block(branch.then);
    if (branch.otherwise) {
      lines_.add("} else {");
      block(branch.otherwise);
    }
    lines_.add("}");
  }

  /// An Intrinsic happens each time, so it is never named for later.
  std::string value_of(const Expr& e) {
    if (e.op() != Op::Intrinsic) return values_.whole(e);
    std::string call = values_.intrinsic(e);
    values_.forget_readers_of(nullptr);
    return call;
  }

  void print_node(const ir::Evaluate& effect) {
    const std::string text = value_of(effect.value);
    if (effect.value.op() == Op::Intrinsic && text.find('(') != std::string::npos)
      lines_.add(text + ';');
  }

  void print_node(const ir::Let& let) {
    const std::string value = value_of(let.value);
    lines_.add(fmt::format("{} {} = {};",
                           table_.spell("constant", {values_.concrete(let.var.type())}),
                           bind(let.var), value));
    print(let.body);
  }

  void print_node(const ir::Store& write) {
    if (write.value.op() == Op::Intrinsic) {
      const Expr result = ir::var("result", write.value.type());
      return print_node(
          ir::Let{result, write.value, ir::store(write.buffer, write.indices, result)});
    }
    lines_.add(values_.store(write) + ';');
    values_.forget_readers_of(write.buffer);
  }

  void print_node(const ir::Allocate& allocation) {
    const ir::Buffer& buffer = allocation.buffer;
    if (buffer->scope == ir::Scope::Register && std::ranges::count(used_, buffer) > 0) {
      const int64_t count = std::max<int64_t>(buffer->shape[0]->integer, 1);
      lines_.add(table_.spell(
          "local", {values_.concrete(buffer->type), {bind(buffer), std::to_string(count)}}));
      values_.forget_readers_of(buffer);
    }
    print(allocation.body);
  }

  Table& table_;
  const ir::DeviceFunction& function_;
  std::vector<ir::Buffer> used_ = ir::buffers_of(function_.body);
  std::string reserved_;
  Names names_;
  Lines lines_;
  DeviceValues values_;
  std::vector<std::string> declared_;  ///< In the blocks that are open.
};

}  // namespace

device::Source DeviceSource::whole() const {
  return {fmt::format("{}\n{}", prelude, fmt::join(definitions, "\n")), kernels};
}

DeviceSource print_device_functions(const std::vector<ir::DeviceFunction>& functions,
                                    const device::Language& language,
                                    const device::Profile& profile) {
  Table table(language, profile);
  DeviceSource source;
  std::set<std::string> routines;
  for (const ir::DeviceFunction& function : functions) {
    for (const ir::DeviceRoutine& routine : function.routines) {
      if (routines.insert(routine.name).second)
        table.define(KernelPrinter(table, {}).routine(routine));
    }
    source.definitions.push_back(
        KernelPrinter(table, function).kernel(source.kernels.emplace_back()));
  }
  source.prelude = table.prelude();
  return source;
}

}  // namespace einforge::codegen::source
