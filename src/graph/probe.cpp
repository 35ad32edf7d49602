#include "graph/probe.h"

#include <utility>

namespace einforge::graph {
namespace {

/// No tensor's name has a space.
constexpr std::string_view kPrefix = "print ";

}  // namespace

Stage make_probe(const std::string& label, std::vector<Axis> axes, const ir::Expr& condition,
                 const ir::Expr& value) {
  return with_fresh_axes({.kind = StageKind::Reduce,
                          .outputs = {ir::make_buffer(std::string(kPrefix) + label, ir::kInt8, {})},
                          .inner = std::move(axes),
                          .terms = {condition, value},
                          .results = {ir::constant(ir::kInt8, 0)}});
}

bool is_probe(const Stage& stage) { return stage.name().starts_with(kPrefix); }

std::string_view label_of_probe(const Stage& probe) {
  return std::string_view(probe.name()).substr(kPrefix.size());
}

}  // namespace einforge::graph
