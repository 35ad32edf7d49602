#include "frontend/stages.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "frontend/defines.h"
#include "frontend/externs.h"
#include "frontend/functions.h"
#include "frontend/translator.h"
#include "graph/defines.h"
#include "ir/traverse.h"
#include "support/suggest.h"

namespace einforge::frontend {
namespace {

using graph::ReducerKind;
using graph::Stage;
using graph::StageKind;
using ir::Expr;
using ir::Type;

std::optional<ReducerKind> standard_reducer(std::string_view symbol) {
  if (symbol == "+") return ReducerKind::Sum;
  if (symbol == "*") return ReducerKind::Product;
  if (symbol == ">") return ReducerKind::Max;
  if (symbol == "<") return ReducerKind::Min;
  return std::nullopt;
}

bool is_arg_reducer(std::string_view name) { return name == "argmax" || name == "argmin"; }

/// Keeps the last value.
graph::Reducer overwrite(Type type) {
  const Expr next = ir::var("next", type);
  return {ReducerKind::Ordered, {ir::var("state", type)}, {next}, {next}, {ir::constant(type, 0)}};
}

class StageBuilder {
 public:
  StageBuilder(const Statement& statement, Scope& scope)
      : statement_(statement), scope_(scope), translator_(statement, scope) {}

  void add_dense() {
    Stage stage;
    for (size_t i = 1; i < statement_.target.children.size(); ++i) {
      stage.axes.push_back(*translator_.find_axis(statement_.target[i].text));
    }
    if (is_extern_statement(statement_)) {
      stage = translator_.extern_stage(graph::ends_of(stage.axes));
      const ir::Buffer result = stage.outputs.front();
      add(std::move(stage), std::move(translator_.accesses()));
      define(result, "");
      return;
    }
    stage.inner = translator_.axes();
    std::erase_if(stage.inner, [&](const graph::Axis& axis) {
      return std::ranges::count(stage.axes, axis.var, &graph::Axis::var) > 0;
    });
    const Node& right = statement_.value;
    if (stage.inner.empty() && !is_arg_reducer(statement_.reducer) &&
        right.kind == NodeKind::Call && right[0].kind == NodeKind::Name &&
        right[0].text == "cumsum") {
      define(translator_.cumsum(right, statement_.name(), stage.axes).expr->buffer, "");
      return;
    }
    const Value value = translator_.translate(right);
    translator_.add_probes();
    if (statement_.reducer.empty() && !stage.inner.empty()) refuse_leftover(stage.inner.front());
    translator_.at(statement_.assignment, [&](Arithmetic& arithmetic) {
      if (stage.inner.empty() && !is_arg_reducer(statement_.reducer)) {
        stage.results = {arithmetic.as_element(value)};
      } else {
        reduce(arithmetic, stage, value);
      }
    });
    const ir::Buffer result =
        ir::make_buffer(statement_.name(), stage.results[0].type(), graph::ends_of(stage.axes));
    stage.outputs = {result};
    add(std::move(stage), std::move(translator_.accesses()));
    define(result, value.custom);
  }

  void add_scatter() {
    Tensor tensor = scope_.subscripted(statement_.target);
    Stage stage{.kind = StageKind::Update, .inner = translator_.axes(), .target = tensor.buffer};
    stage.indices = translator_.indices(statement_.target);
    const Value value = translator_.translate(statement_.value);
    translator_.add_probes();
    translator_.accesses().push_back({{}, &statement_.target});

    const Type stored = tensor.buffer->type;
    const bool is_bool = tensor.declared_dtype == "bool";
    std::optional<ReducerKind> kind = standard_reducer(statement_.reducer);
    if (is_bool && kind == ReducerKind::Sum) kind = ReducerKind::Max;
    const bool sums_wide = kind == ReducerKind::Sum && stored.is_half();
    translator_.at(statement_.assignment, [&](Arithmetic& arithmetic) {
      Expr term = value.expr;
      if (stored.code != ir::TypeCode::Opaque) {
        term = is_bool ? ir::cast(stored, value.as_condition()) : arithmetic.convert(stored, value);
      } else if (kind || value.custom != tensor.declared_dtype) {
        refuse("'{}' has the custom type {}, so only '=.' of that type can update it",
               statement_.name(), tensor.declared_dtype);
      }
      const Type type = translator_.accumulator(stored, kind == ReducerKind::Sum);
      stage.terms = {sums_wide ? ir::cast(type, term) : term};
    });
    const Type type = stage.terms[0].type();
    stage.reducer = kind ? graph::make_reducer(*kind, type) : overwrite(type);
    tensor.buffer = sums_wide ? update_in_float32(std::move(stage))
                              : update(std::move(stage), std::move(translator_.accesses()));
    tensor.is_written = true;
    scope_.define(statement_.name(), std::move(tensor));
  }

 private:
  void add(Stage stage, std::vector<Access> accesses) {
    scope_.source().locate(statement_.target.mark,
                           [&] { scope_.add_stage(std::move(stage), std::move(accesses)); });
  }

  void define(const ir::Buffer& buffer, const std::string& declared_dtype) {
    if (scope_.find_tensor(statement_.name()) != nullptr) {
      scope_.source().fail(statement_.target.mark, "'{}' is already a parameter",
                           statement_.name());
    }
    scope_.define(statement_.name(), {Tensor::Role::Result, buffer, declared_dtype, true});
  }

  [[noreturn]] void refuse_leftover(const graph::Axis& axis) const {
    scope_.source().fail(statement_.assignment,
                         "the axis '{}' is not on the left side, and '=' does not reduce; list it "
                         "there, or write '+=!' to sum over it",
                         axis.var->name);
  }

  void reduce(Arithmetic& arithmetic, Stage& stage, const Value& value) {
    const std::string& name = statement_.reducer;
    const std::optional<ReducerKind> kind = standard_reducer(name);
    const Type type = value.number_type();
    const Type wide = translator_.accumulator(type, kind == ReducerKind::Sum);
    stage.kind = StageKind::Reduce;
    const Expr term = arithmetic.as_element(value);
    stage.terms = {kind == ReducerKind::Sum && type.is_half() ? graph::widen_product(term)
                                                              : ir::cast(wide, term)};
    if (is_arg_reducer(name)) {
      reduce_to_position(stage);
    } else if (name == "&" || name == "|") {
      const Type flag = type.is_integer() ? type : ir::kInt32;
      stage.terms = {ir::cast(flag, value.as_condition())};
      stage.reducer = graph::make_reducer(name == "&" ? ReducerKind::Min : ReducerKind::Max, flag);
      // Over an empty range, the state is still the type's extreme.
      const Expr& state = stage.reducer.state[0];
      stage.results = {ir::cast(type, name == "&" ? ir::min(state, ir::constant(flag, 1))
                                                  : ir::max(state, ir::constant(flag, 0)))};
    } else {
      stage.reducer = kind ? graph::make_reducer(*kind, wide) : named_reducer(arithmetic, wide);
      stage.results = {ir::cast(type, stage.reducer.state[0])};
    }
  }

  void reduce_to_position(Stage& stage) {
    const std::string& name = statement_.reducer;
    if (stage.inner.size() != 1) {
      refuse("'{}=!' reduces exactly one axis, but this statement leaves {} to reduce", name,
             stage.inner.size());
    }
    const graph::Axis& axis = stage.inner.front();
    if (ir::as_int(axis.end) > std::numeric_limits<int32_t>::max()) {
      refuse("'{}=!' gives int32, which cannot hold every position of '{}'", name, axis.var->name);
    }
    stage.reducer = graph::make_arg_reducer(name == "argmax", stage.terms[0].type());
    stage.terms.push_back(ir::cast(ir::kInt32, axis.var));
    stage.results = {stage.reducer.state[1]};
  }

  graph::Reducer named_reducer(Arithmetic& arithmetic, Type type) const {
    const std::string& name = statement_.reducer;
    graph::Reducer reducer = overwrite(type);
    const std::vector<Value> args{Value(reducer.state[0]), Value(reducer.next[0])};
    Value combined;
    if (const graph::Define* define = find_define(scope_.graph(), name)) {
      combined = call_define(arithmetic, *define, args, {});
    } else {
      combined = is_function(name) ? call_function(arithmetic, name, args, {})
                                   : call_extern(arithmetic, scope_.graph(), name, args, {});
    }
    reducer.combine = {arithmetic.convert(type, combined)};
    if (name == "max" || name == "min") {
      arithmetic.warn(Warning::StartsFromZero,
                      fmt::format("'{}=!' starts from 0, like every named reducer; for the {}imum "
                                  "of the values alone, write '{}=!'",
                                  name, name, name == "max" ? '>' : '<'));
    }
    return reducer;
  }

  ir::Buffer update(Stage stage, std::vector<Access> accesses) {
    const ir::Buffer version = ir::make_buffer(scope_.hidden_name(statement_.name()),
                                               stage.target->type, stage.target->shape);
    stage.outputs = {version};
    add(std::move(stage), std::move(accesses));
    return version;
  }

  /// Sums into a float32 copy of the target, and then rounds that back into it.
  ir::Buffer update_in_float32(Stage stage) {
    const ir::Buffer narrow = stage.target;
    const std::vector<graph::Axis> axes = graph::axes_over(narrow);
    const ir::Exprs point = graph::vars_of(axes);
    Stage copy = graph::make_map(scope_.hidden_name(statement_.name()), axes,
                                 ir::cast(ir::kFloat32, ir::load(narrow, point)));
    stage.target = copy.outputs.front();
    add(std::move(copy), {});
    const ir::Buffer sums = update(std::move(stage), std::move(translator_.accesses()));
    return update({.kind = StageKind::Update,
                   .axes = axes,
                   .terms = {ir::cast(narrow->type, ir::load(sums, point))},
                   .reducer = overwrite(narrow->type),
                   .target = narrow,
                   .indices = point},
                  {});
  }

  const Statement& statement_;
  Scope& scope_;
  Translator translator_;
};

void check_reducer(const Statement& statement, Scope& scope) {
  const Source& source = scope.source();
  const std::string& name = statement.reducer;
  if (statement.is_scatter) {
    if (name.empty() || name == "+" || name == ">" || name == "<") return;
    source.fail(statement.assignment, "a scatter is '=.', '+=.', '>=.' or '<=.', not '{}=.'", name);
  }
  if (!is_identifier(name) || is_arg_reducer(name) || is_function(name)) return;
  if (find_define(scope.graph(), name) != nullptr || find_extern(scope.graph(), name)) return;
  std::vector<std::string> known = function_names();
  for (const graph::Define& define : scope.graph().defines) {
    known.emplace_back(graph::name_of(define));
  }
  known.insert(known.begin(), {"argmax", "argmin"});
  source.fail(statement.assignment, "unknown reducer '{}'{}", name,
              name == "sum" ? "; write '+=!'" : did_you_mean(name, known));
}

void check_target(const Statement& statement, const Scope& scope, bool updates_results) {
  const Source& source = scope.source();
  const Span span = statement.target.mark;
  const std::string& name = statement.name();
  if (statement.is_scatter) {
    const Tensor::Role role = scope.tensor(statement.target[0]).role;
    if (role == Tensor::Role::Input || (updates_results && role == Tensor::Role::Result)) return;
    source.fail(span, "a scatter updates an input in place, and '{}' is not one", name);
  }
  const Tensor* known = scope.find_tensor(name);
  if (known == nullptr) return;
  if (known->role == Tensor::Role::Input) {
    source.fail(span,
                "'{}' is an input; give the result a new name, or update the input with a scatter "
                "('=. ')",
                name);
  }
  source.fail(span, "'{}' is already defined; give the result a new name", name);
}

}  // namespace

void add_statement(const Statement& statement, Scope& scope, bool updates_results) {
  check_target(statement, scope, updates_results);
  check_reducer(statement, scope);
  StageBuilder builder(statement, scope);
  if (statement.is_scatter) {
    builder.add_scatter();
  } else {
    builder.add_dense();
  }
}

}  // namespace einforge::frontend
