// Matrix products.

#include <algorithm>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

/// Narrow integers multiply into int32.
std::string product_dtype(const Given& operand) {
  const ir::Type type = ir::type_named(operand.dtype()).value_or(ir::kInt8);
  return type.is_integer() && type.bits < 32 ? "int32" : operand.dtype();
}

const Given& factor(const Definition& d, std::string_view name) {
  const Given& tensor = d.tensor(name);
  if (!tensor.fp8.empty()) fail("'{}': {} needs scales, which fp8_gemm_nt takes", name, tensor.fp8);
  return tensor;
}

void define_matmul(Definition& d) {
  const Given& lhs = factor(d, "lhs");
  const Given& rhs = d.like("rhs", lhs);
  const int batches = std::max({lhs.rank(), rhs.rank(), 2}) - 2;
  const auto read = [&](const Given& operand, bool is_swapped, const char* plain,
                        const char* swapped) {
    if (operand.rank() == 1) return operand.name() + "[K].up_cast()";
    return spell("{}[{}{}].up_cast()", {operand.name(), broadcast_axes(operand, 2, batches),
                                        is_swapped ? swapped : plain});
  };
  if (rhs.rank() == 1 && d.has("bias")) fail("'bias': a product with a vector has no columns");
  d.let("P", axes("A", batches) + (lhs.rank() > 1 ? "M, " : "") + (rhs.rank() > 1 ? "N, " : ""));
  d.write(spell("sum[{P}] +=! {} * {}{}", {read(lhs, d.flag("transa"), "M, K", "K, M"),
                                           read(rhs, d.flag("transb"), "K, N", "N, K"),
                                           broadcast_extents({&lhs, &rhs}, 2, batches)}));
  give_product(d, "{P}", "sum[{P}]", product_dtype(lhs));
}

void define_linear(Definition& d) {
  const Given& input = factor(d, "input");
  d.like("weight", input);
  d.write("sum[{R}N] +=! input[{R}K].up_cast() * weight[N, K].up_cast()");
  give_product(d, "{R}N", "sum[{R}N]", product_dtype(input));
}

void define_grouped_mm(Definition& d) {
  const Given& a = factor(d, "mat_a");
  if (d.like("mat_b", a).rank() != 3) fail("'mat_b': expected 3 dimensions, got 1");
  d.indices("offs");
  d.let("total", "{rows}");
  d.let("segments", "{groups}");
  d.let("rises",
        d.check("offs[B] - (offs[B - 1] if B > 0 else 0)", "{rows} + 1", "'offs' must not fall"));
  d.let("fits", d.check("offs[B]", "{rows} + 1", "'offs' must be from 0 to the rows of 'mat_a'"));
  d.write(R"(
    valid[] &=! ({fits} and {rises}).cast(`int32`)
    ends[B] = offs[B].cast(`int32`) * valid[]
    starts[B] = ends[B - 1] if B > 0 else 0 where B in {groups})");
  const int64_t share = d.sample("rows") / std::max<int64_t>(d.sample("groups"), 1);
  write_blocks(d, share < 4 ? 2 : (share < 16 ? 6 : 24));
  d.let("weight", d.flag("transb") ? "N, K" : "K, N");
  d.write(R"(
    row[W, I] = min(starts[segment[W]] + offset[W] + I, {rows} - 1) where I in {block}
    sum[W, I, N] +=! mat_a[row[W, I], K].up_cast() * mat_b[segment[W], {weight}].up_cast())");
  give_product(d, "T, N",
               "(sum[place[T] // {block}, place[T] % {block}, N] if place[T] >= 0 else 0)",
               product_dtype(a));
}

/// An 8-bit float times its scale, which is for 128 columns of one row or of 128.
std::string scaled(const Definition& d, const std::string& name, const std::string& group,
                   const std::string& row, const std::string& column = "K") {
  constexpr int64_t kBlock = 128;
  const Given& values = d.of_dtype(name, {"uint8"});
  const Given& scale = d.floats(name + "_scale");
  const auto blocks = [&](int dim) { return (values.fixed(dim) + kBlock - 1) / kBlock; };
  const bool is_by_row = scale.dim(-2) == values.dim(-2);
  if (scale.fixed(-1) != blocks(-1) || (!is_by_row && scale.fixed(-2) != blocks(-2))) {
    fail("'{}': expected a scale for each 128 columns of '{}', in each row or each 128 rows",
         scale.name(), name);
  }
  const Code code = Code::of(d, values, d.choice("dtype", {"float8_e4m3fn", "float8_e5m2"}));
  return spell("({} * {}[{}{}, ({}) // 128].cast(`float32`))",
               {code.decoded(spell("{}[{}{}, {}]", {name, group, row, column})), scale.name(),
                group, is_by_row ? row : row + " // 128", column});
}

void define_fp8_gemm_nt(Definition& d) {
  d.write("wide[M, K] = " + scaled(d, "a", "", "M"));
  if (d.tensor("a").fixed(1) % 128 == 0) {
    d.write("sum[M, N] +=! wide[M, G * 128 + J] * " + scaled(d, "b", "", "N", "G * 128 + J") +
            " where G in {depth} // 128, J in 128");
  } else {
    d.write("sum[M, N] +=! wide[M, K] * " + scaled(d, "b", "", "N"));
  }
  give_product(d, "M, N", "sum[M, N]", "bfloat16");
}

void define_masked_gemm(Definition& d) {
  const bool is_scaled = d.has("a_scale") || d.has("b_scale");
  if (!is_scaled) d.like("b", factor(d, "a"));
  d.indices("masked_m");
  d.let("fits",
        d.check("masked_m[G]", "{rows} + 1", "'masked_m' must be from 0 to the rows of 'a'"));
  d.let("row", "min(W * 12 + I, {rows} - 1)");
  d.let("left", is_scaled ? scaled(d, "a", "G, ", "{row}") : "a[G, {row}, K].up_cast()");
  d.let("right", is_scaled ? scaled(d, "b", "G, ", "N") : "b[G, N, K].up_cast()");
  d.write(R"(
    valid[] &=! {fits}.cast(`int32`)
    count[G] = masked_m[G].cast(`int32`) * valid[]
    reach[G, W] = {depth} if W * 12 < count[G] else 0 where W in ({rows} + 11) // 12
    sum[G, W, I, N] +=! {left} * {right}
        where W in reach.val(1), I in 12, K in range(0, min(reach[G, W], {depth}))
    d[G, M, N] =. sum[G, M // 12, M % 12, N] where M in range(0, min(count[G], {rows})))");
}

}  // namespace

std::vector<Schema> linalg_operators() {
  const Parameter bias = tensor("bias", "columns").optional();
  const Parameter activation = text("activation").optional();
  const Parameter out_dtype = text("out_dtype").optional();
  const Parameter fp8 = text("dtype", "float8_e4m3fn");
  return {
      {.name = "matmul",
       .define = define_matmul,
       .parameters = {tensor("lhs", "~batch+ ~rows depth").transposable("transa"),
                      tensor("rhs", "~batch+ depth columns").transposable("transb"), flag("transa"),
                      flag("transb"), bias, activation, out_dtype},
       .classed_by = kRows,
       .classes = row_classes(),
       .broadcasts = true},
      {"linear",
       define_linear,
       {tensor("input", "* depth"), tensor("weight", "columns depth"), bias, activation,
        tensor("residual", "* columns").optional(), out_dtype},
       kRows,
       row_classes()},
      {"grouped_mm",
       define_grouped_mm,
       {tensor("mat_a", "~rows depth"),
        tensor("mat_b", "groups depth columns").transposable("transb"), tensor("offs", "groups"),
        out_dtype, flag("transb")},
       kRows,
       {{32, 16}, {256, 96}, {0, 1024}}},
      {"m_grouped_gemm_nt_masked",
       define_masked_gemm,
       {tensor("a", "groups ~rows:96 depth"), tensor("b", "groups columns depth"),
        tensor("d", "groups ~rows columns"), tensor("masked_m", "groups"),
        tensor("a_scale", "groups ~rows .").optional(), tensor("b_scale", "groups . .").optional(),
        fp8}},
      {"fp8_gemm_nt",
       define_fp8_gemm_nt,
       {tensor("a", "~rows depth"), tensor("a_scale", "~rows ."), tensor("b", "columns depth"),
        tensor("b_scale", ". ."), out_dtype, fp8},
       kRows,
       row_classes()},
  };
}

}  // namespace einforge::ops
