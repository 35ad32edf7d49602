#include "plan/gpu/product.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "ir/group_product.h"
#include "plan/access.h"
#include "plan/rewrite.h"

namespace einforge::plan::gpu {
namespace {

using graph::Stage;
using ir::Expr;
using ir::Exprs;
using ir::Op;

bool widens(const Expr& e) {
  return e.op() == Op::Cast && !e[0].type().is_bool() && e[0].type().bits < e.type().bits;
}

Expr narrowest(const Expr& e) { return widens(e) ? narrowest(e[0]) : e; }

/// The shortest step that any load takes along `var`, of those that move.
int64_t shortest_stride(const graph::Graph& graph, const Exprs& loads, const Expr& var) {
  int64_t shortest = std::numeric_limits<int64_t>::max();
  for (const Expr& load : loads) {
    if (const int64_t stride = widest_stride(graph, {load}, var); stride > 0)
      shortest = std::min(shortest, stride);
  }
  return shortest;
}

}  // namespace

std::optional<Product> Product::of(Run rows, Run columns, Run depth, graph::Reducer reducer,
                                   Exprs terms) {
  const Exprs row_vars = graph::vars_of(rows.axes());
  const Exprs column_vars = graph::vars_of(columns.axes());
  const Exprs depth_vars = graph::vars_of(depth.axes());
  Product product{std::move(rows), std::move(columns), std::move(depth), std::move(reducer),
                  std::move(terms)};
  bool is_product = true;
  ir::visit(product.terms, [&](const Expr& e) {
    const bool has_rows = ir::contains_any(e, row_vars);
    const bool has_columns = ir::contains_any(e, column_vars);
    if (!has_rows && !has_columns && !e->has_load && !ir::contains_any(e, depth_vars)) return false;
    const ir::Type type = e.type();
    // Shared memory holds an operand before it is widened.
    if (!(has_rows && has_columns) && (type.is_float() || type.is_integer()) && !type.is_index() &&
        !widens(e)) {
      product.operands.push_back({e, !has_columns});
      return false;
    }
    const Op op = e.op();
    is_product &=
        op != Op::Var && op != Op::Load && op != Op::Guard && op != Op::Check && op != Op::Call;
    return is_product;
  });
  std::ranges::stable_partition(product.operands, &Operand::of_rows);
  return is_product ? std::optional(std::move(product)) : std::nullopt;
}

bool Product::is_dot() const {
  if (reducer.kind != graph::ReducerKind::Sum || operands.size() != 2 ||
      operands[0].of_rows == operands[1].of_rows || terms[0].op() != Op::Mul) {
    return false;
  }
  return std::ranges::is_permutation(Exprs{narrowest(terms[0][0]), narrowest(terms[0][1])},
                                     Exprs{operands[0].value, operands[1].value});
}

bool Product::suits(const ir::MatrixInstruction& instruction) const {
  // A cast on the way, as from int8 through uint16, could change a value.
  return is_dot() && terms[0].type() == instruction.sum &&
         std::ranges::all_of(terms[0]->args, [&](const Expr& factor) {
           return widens(factor) && instruction.takes(factor[0].type());
         });
}

std::optional<ProductAxes> ProductAxes::find(const graph::Graph& graph, const Stage& stage) {
  const Exprs loads = ir::collect(stage.terms, Op::Load);
  if (!may_reorder_inner(stage) || stage.inner.empty() || loads.size() < 2 || loads.size() > 64 ||
      !std::ranges::all_of(
          stage.inner, [&](const graph::Axis& axis) { return can_vectorize_inner(stage, axis); })) {
    return std::nullopt;
  }
  std::vector<uint64_t> users;
  uint64_t of_columns = 0;
  for (const graph::Axis& axis : stage.axes) {
    uint64_t& own = users.emplace_back();
    for (size_t i = 0; i < loads.size(); ++i)
      own |= uint64_t{ir::contains(loads[i], axis.var)} << i;
    if (own != 0 && std::cmp_less(std::popcount(own), loads.size())) of_columns = own;
  }
  ProductAxes axes;
  for (int axis = 0; axis < std::ssize(users); ++axis) {
    if (users[axis] == 0) continue;
    if (users[axis] == of_columns) axes.columns.push_back(axis);
    if ((users[axis] & of_columns) == 0) axes.rows.push_back(axis);
  }
  axes.depth.resize(stage.inner.size());
  std::iota(axes.depth.begin(), axes.depth.end(), stage.axes.size());
  std::ranges::stable_sort(axes.depth, std::greater{}, [&](int axis) {
    return shortest_stride(graph, loads, stage.inner[axis - stage.axes.size()].var);
  });
  return axes.rows.empty() || axes.columns.empty() ? std::nullopt : std::optional(axes);
}

ProductAxes ProductAxes::of(const Stage& stage, const Nest& group) {
  ProductAxes axes{axes_of(group.levels[0].tiles[0]), axes_of(group.levels[0].tiles[1]),
                   axes_of(group.levels[1].tiles[0])};
  const auto is_inner = [&](int axis) { return axis >= std::ssize(stage.axes); };
  require(may_reorder_inner(stage) && !axes.rows.empty() && !axes.columns.empty() &&
              !axes.depth.empty() && std::ranges::none_of(axes.rows, is_inner) &&
              std::ranges::none_of(axes.columns, is_inner) &&
              std::ranges::all_of(axes.depth, is_inner) &&
              axes.depth.size() == stage.inner.size() &&
              std::ranges::all_of(
                  stage.inner,
                  [&](const graph::Axis& axis) { return can_vectorize_inner(stage, axis); }),
          "'{}' has no such rows, columns and depth", stage.name());
  return axes;
}

Run ProductAxes::batch(const Stage& stage) const {
  std::vector<int> others;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    if (std::ranges::count(rows, axis) + std::ranges::count(columns, axis) == 0)
      others.push_back(axis);
  }
  return {stage, others};
}

std::optional<Product> ProductAxes::product(const Stage& stage) const {
  return Product::of({stage, rows}, {stage, columns}, {stage, depth}, stage.reducer, stage.terms);
}

bool ProductAxes::has_even_depth(const Stage& stage) const {
  Exprs vars;
  for (const auto* side : {&rows, &columns}) {
    for (const int axis : *side) vars.push_back(stage.axes[axis].var);
  }
  return std::ranges::none_of(stage.inner, [&](const graph::Axis& axis) {
    return ir::contains_any(axis.begin, vars) || ir::contains_any(axis.end, vars);
  });
}

Tiling Tiling::of(const Nest& group, const device::Profile& profile) {
  constexpr int kMostBuffers = 8;
  const std::vector<Level>& levels = group.levels;
  Tiling tiling{levels[0].tiles[0].size, levels[0].tiles[1].size, levels[1].tiles[0].size,
                levels[2].tiles[0].size, levels[2].tiles[1].size, levels[1].buffers};
  const auto are_powers = [](std::initializer_list<int64_t> sizes) {
    return std::ranges::all_of(sizes, [](uint64_t size) { return std::has_single_bit(size); });
  };
  require(tiling.buffers >= 0 && tiling.buffers <= kMostBuffers &&
              tiling.rows % tiling.part_rows == 0 && tiling.columns % tiling.part_columns == 0 &&
              are_powers({tiling.part_columns, tiling.depth}) &&
              (tiling.buffers == 0 || are_powers({tiling.rows, tiling.columns})),
          "the tiles of '{}' do not nest", group.stage);
  const std::string& name = group.registers.instruction;
  if (name.empty()) return tiling;
  const auto table = ir::matrix_instructions();
  const auto found = std::ranges::find(table, name, &ir::MatrixInstruction::name);
  require(found != table.end() && profile.has(found->feature) && found->lanes == profile.warp_size,
          "{} lacks the instruction '{:.80}'", profile.name, name);
  require(tiling.buffers > 0 && tiling.part_rows % 16 == 0 && tiling.part_columns % 16 == 0 &&
              tiling.depth % found->k == 0,
          "the tiles of '{}' do not suit {}", group.stage, name);
  using Group = ir::GroupProduct;
  require(!found->is_grouped ||
              (tiling.buffers >= 2 && tiling.depth * found->factor.bytes() == Group::kLineBytes &&
               tiling.rows % (Group::kWarps * tiling.part_rows) == 0 &&
               tiling.part_columns % 64 == 0 && tiling.part_rows * tiling.part_columns <= 16 * 256),
          "the tiles of '{}' do not suit {}", group.stage, name);
  tiling.instruction = &*found;
  return tiling;
}

Nest Tiling::nest(const std::string& stage, const ProductAxes& axes) const {
  return {
      .stage = stage,
      .levels = {{{tile_over(axes.rows, rows), tile_over(axes.columns, columns)}, Binding::Block},
                 {.tiles = {tile_over(axes.depth, depth)}, .buffers = buffers},
                 {{tile_over(axes.rows, part_rows), tile_over(axes.columns, part_columns)},
                  instruction != nullptr ? Binding::Warp : Binding::Lane}},
      .registers = {.instruction = instruction != nullptr ? std::string(instruction->name) : ""}};
}

std::array<int64_t, 3> Tiling::threads() const {
  const int64_t across = columns / part_columns;
  const int64_t down = rows / part_rows;
  if (instruction == nullptr) return {across, down, 1};
  const int64_t in_row = instruction->is_amd() ? 16 : 4;
  return {in_row, instruction->lanes / in_row, across * down};
}

}  // namespace einforge::plan::gpu
