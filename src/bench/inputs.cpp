#include "bench/inputs.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "arith/evaluate.h"
#include "graph/analysis.h"
#include "ir/traverse.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::bench {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Op;

double largest_of(ir::Type type) {
  constexpr int kExactBits = 53;
  return std::ldexp(1, std::min(type.bits - (type.is_signed() ? 1 : 0), kExactBits)) - 1;
}

Distribution usual_for(const graph::Port& port) {
  const ir::Type type = port.buffer->type;
  if (type.is_float()) return {-1, 1};
  if (port.declared_dtype == "bool") return {0, 1};
  return type.is_signed() ? Distribution{-128, 127} : Distribution{0, 255};
}

/// A run of at most `count` integers that fit, from the least that does. It may be above 0, as for
/// indices that count from 1.
Distribution values_that(const std::function<bool(int64_t)>& fits, int64_t count) {
  constexpr int64_t kLargestOffset = 64;
  int64_t least = 0;
  while (!fits(least)) {
    if (++least > kLargestOffset) return {0, 0};
  }
  int64_t most = least;
  for (int64_t too_large = least + count; too_large - most > 1;) {
    const int64_t middle = most + ((too_large - most) / 2);
    (fits(middle) ? most : too_large) = middle;
  }
  return {static_cast<double>(least), static_cast<double>(most)};
}

/// Finds what the integers that steer a program may hold.
class Steering {
 public:
  explicit Steering(const graph::Graph& graph) : graph_(graph) {
    for (const graph::Size& size : graph.sizes) last_[size.var] = ir::index(size.sample);
    for (const Stage& stage : graph.stages) {
      const std::vector<graph::Axis> axes = stage.all_axes();
      const std::vector<int64_t> extents = graph::sample_extents(graph, stage);
      for (size_t i = 0; i < axes.size(); ++i) {
        last_[axes[i].var] = ir::index(std::max<int64_t>(extents[i] - 1, 0));
      }
      if (stage.kind != graph::StageKind::Map) continue;
      for (size_t i = 0; i < stage.outputs.size(); ++i) maps_[stage.outputs[i]] = stage.results[i];
    }
    for (const Stage& stage : graph.stages) {
      for (const graph::Axis& axis : stage.inner) add_range(stage, axis);
      for (const Expr& load : stage.loads()) add_access(load->buffer, load->args);
      if (stage.target) add_access(stage.target, stage.indices);
    }
  }

  [[nodiscard]] std::optional<Distribution> of(const ir::Buffer& buffer) const {
    if (const auto range = ranges_.find(buffer); range != ranges_.end()) return range->second;
    if (const auto index = indices_.find(buffer); index != indices_.end()) return index->second;
    return std::nullopt;
  }

 private:
  /// `e` with every axis at its end and `value` in every tensor that it reads, itself or by way of
  /// maps. Those tensors are added to `sources`. None if it needs more than integer arithmetic.
  std::optional<int64_t> try_value(const Expr& e, int64_t value,
                                   std::unordered_set<ir::Buffer>& sources) const {
    bool is_known = true;
    std::unordered_map<ir::Buffer, Expr> inlined;
    std::function<Expr(const Expr&)> simplify;
    const auto rule = [&](const Expr& node) -> Expr {
      if (node.op() == Op::Check) return node[0];
      is_known = is_known && !node.type().is_float() && node.op() != Op::Call &&
                 node.op() != Op::Bitcast && node.type().code != ir::TypeCode::Opaque;
      return node;
    };
    simplify = [&](const Expr& whole) {
      ir::ExprMap known = last_;
      ir::visit({whole}, [&](const Expr& node) {
        if (node.op() != Op::Load) return true;
        if (const auto map = maps_.find(node->buffer); map != maps_.end()) {
          if (!inlined.contains(node->buffer)) inlined[node->buffer] = simplify(map->second);
          known[node] = inlined[node->buffer];
        } else if (node.type().is_integer()) {
          sources.insert(node->buffer);
          const auto most = static_cast<int64_t>(largest_of(node.type()));
          known[node] = ir::constant(node.type(), std::min(value, most));
        } else {
          is_known = false;
        }
        return false;
      });
      return ir::Rewriter(rule, std::move(known))(whole);
    };
    const Expr simple = simplify(e);
    return is_known ? arith::Evaluator({}, {})(simple) : std::nullopt;
  }

  void add_access(const ir::Buffer& buffer, const ir::Exprs& subscripts) {
    for (size_t d = 0; d < subscripts.size(); ++d) {
      if (!subscripts[d]->has_load) continue;
      const int64_t extent = graph_.sample(buffer->shape[d]);
      std::unordered_set<ir::Buffer> sources;
      try_value(subscripts[d], 0, sources);
      const auto fits = [&](int64_t value) {
        const int64_t position = try_value(subscripts[d], value, sources).value_or(value);
        return position >= 0 && position < extent;
      };
      const Distribution found = values_that(fits, extent);
      for (const ir::Buffer& source : sources) {
        Distribution& values = indices_.emplace(source, found).first->second;
        values = {std::max(values.least, found.least), std::min(values.most, found.most)};
      }
    }
  }

  /// The smallest dimension that `var` indexes by itself.
  [[nodiscard]] std::optional<int64_t> reach_of(const Stage& stage, const Expr& var) const {
    std::optional<int64_t> reach;
    for (const Expr& load : stage.loads()) {
      for (size_t d = 0; d < load->args.size(); ++d) {
        if ((load[d].op() == Op::Check ? load[d][0] : load[d]) != var) continue;
        const int64_t extent = graph_.sample(load->buffer->shape[d]);
        reach = std::min(reach.value_or(extent), extent);
      }
    }
    return reach;
  }

  void add_range(const Stage& stage, const graph::Axis& axis) {
    if (!axis.begin->has_load && !axis.end->has_load) return;
    const auto reach = static_cast<double>(reach_of(stage, axis.var).value_or(0));
    std::unordered_set<ir::Buffer> begins;
    std::unordered_set<ir::Buffer> ends;
    try_value(axis.begin, 0, begins);
    // An end such as `position[B] + 1` is past what it loads.
    const auto excess = static_cast<double>(try_value(axis.end, 0, ends).value_or(0));
    const double most = std::max(reach - std::max(excess, 0.0), 0.0);
    for (const ir::Buffer& end : ends) {
      // A start with a length may use half of the reach each.
      const double share = begins.empty() || begins == ends ? most : std::floor(most / 2);
      ranges_.emplace(
          end, begins.contains(end) ? Distribution{0, share, true} : Distribution{share, share});
    }
    for (const ir::Buffer& begin : begins) {
      ranges_.emplace(begin, Distribution{0, std::floor(most / 2), true});
    }
  }

  const graph::Graph& graph_;
  ir::ExprMap last_;
  std::unordered_map<ir::Buffer, Expr> maps_;
  std::unordered_map<ir::Buffer, Distribution> indices_;
  std::unordered_map<ir::Buffer, Distribution> ranges_;
};

/// SplitMix64's mixing, as a fraction from 0 up to 1.
double random_fraction(uint64_t counter) {
  uint64_t bits = counter * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

}  // namespace

std::map<std::string, Distribution> choose_distributions(const graph::Graph& graph) {
  const Steering steering(graph);
  std::map<std::string, Distribution> chosen;
  for (const auto* ports : {&graph.inputs, &graph.constants}) {
    for (const graph::Port& port : *ports) {
      const ir::Type type = port.buffer->type;
      Distribution values = steering.of(port.buffer).value_or(usual_for(port));
      if (type.is_integer()) {
        values.most = std::min(values.most, port.declared_dtype == "bool" ? 1 : largest_of(type));
        values.least = std::min(values.least, values.most);
      }
      chosen[port.name] = values;
    }
  }
  return chosen;
}

Tensor allocate(const graph::Graph& graph, const graph::Port& port) {
  std::vector<int64_t> shape;
  for (const Expr& extent : port.buffer->shape) {
    shape.push_back(std::max<int64_t>(graph.sample(extent), 0));
  }
  const bool is_bool = port.declared_dtype == "bool";
  return {is_bool ? runtime::kDLPackBool : runtime::to_dlpack(port.buffer->type), shape};
}

void fill(const Tensor& tensor, ir::Type type, const Distribution& distribution, uint64_t seed) {
  if (type.code == ir::TypeCode::Opaque) type = ir::kUInt8;
  const auto [least, most, ascends] = distribution;
  const int64_t count = runtime::dense_bytes(tensor) / type.bytes();
  const auto steps = static_cast<double>(std::max<int64_t>(count - 1, 1));
  std::byte* element = tensor.data<std::byte>();
  for (int64_t i = 0; i < count; ++i, element += type.bytes()) {
    const double fraction = random_fraction((seed << 40) + i + 1);
    if (type.is_float()) {
      runtime::store_real(type, element, least + (fraction * (most - least)));
    } else {
      const double offset =
          ascends ? static_cast<double>(i) * (most - least) / steps : fraction * (most - least + 1);
      runtime::store_integer(type, element, static_cast<int64_t>(least + std::floor(offset)));
    }
  }
}

}  // namespace einforge::bench
