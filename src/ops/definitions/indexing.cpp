// Operators whose subscripts are data.

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

const Given& let_index(Definition& d) {
  const Given& input = d.tensor("input");
  const Given& index = d.indices("index");
  if (index.rank() != input.rank())
    fail("'index': expected {} dimensions, as 'input' has, got {}", input.rank(), index.rank());
  const int dim = d.dim("dim", input);
  d.let_around(input, dim);
  std::vector<std::string> extents;
  for (int i = 0; i < index.rank(); ++i) {
    const std::string axis =
        i == dim ? "J" : (i < dim ? spell("A{}", {i}) : spell("Z{}", {i - dim - 1}));
    extents.push_back(axis + " in " + index.extent(i));
  }
  d.let("extents", joined(extents, ", "));
  return input;
}

void define_gather(Definition& d) {
  let_index(d);
  d.give("y[{A}J, {Z}] = input[{A}index[{A}J, {Z}], {Z}] where {extents}");
}

void define_scatter(Definition& d) {
  const Given& input = let_index(d);
  if (d.like("src", input).rank() != input.rank())
    fail("'src': expected {} dimensions, as 'input' has, got {}", input.rank(),
         d.tensor("src").rank());
  const std::string how = d.has("reduce") ? d.choice("reduce", {"add", "max", "min"}) : "";
  d.let("how", how.empty() ? "" : (how == "add" ? "+" : (how == "max" ? ">" : "<")));
  d.write("y[{A}J, {Z}] = input[{A}J, {Z}]");
  d.give("y[{A}index[{A}J, {Z}], {Z}] {how}=. src[{A}J, {Z}] where {extents}");
}

void define_index_select(Definition& d) {
  const Given& input = d.tensor("input");
  d.indices("index");
  d.let_around(input, d.dim("dim", input));
  d.give("y[{A}J, {Z}] = input[{A}index[J], {Z}]");
}

void define_embedding(Definition& d) {
  d.indices("input");
  d.give("y[{R}C] = weight[input[{R}], C]");
}

}  // namespace

std::vector<Schema> indexing_operators() {
  const Parameter input = tensor("input", "~size+:64 . @");
  const Parameter index = tensor("index", "~picks+:64");
  return {
      {"gather", define_gather, {tensor("input", "~size+:64"), integer("dim"), index}},
      {"scatter",
       define_scatter,
       {tensor("input", "~size+:64"), integer("dim"), index, tensor("src", "~values+:64"),
        text("reduce").optional()}},
      {"index_select", define_index_select, {input, integer("dim"), tensor("index", "~picks:64")}},
      {"embedding", define_embedding, {tensor("input", "*"), tensor("weight", ". .")}},
  };
}

}  // namespace einforge::ops
