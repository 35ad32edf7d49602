// Operators that only move elements. In a traced function they copy nothing.

#include <algorithm>
#include <numeric>

#include "einforge/layout.h"
#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

void give_permuted(Definition& d, const std::vector<int>& order) {
  std::vector<std::string> point;
  for (const int dim : order) point.push_back(spell("A{}", {dim}));
  d.give(spell("y[{}] = input[{}]", {listed(point), axes("A", static_cast<int>(order.size()))}));
}

void define_transpose(Definition& d) {
  const Given& input = d.tensor("input");
  std::vector<int> order(input.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[d.dim("dim0", input)], order[d.dim("dim1", input)]);
  give_permuted(d, order);
}

void define_permute(Definition& d) {
  const int rank = d.tensor("input").rank();
  std::vector<int> order;
  for (const int64_t dim : d.integers("dims")) {
    if (std::ranges::count(order, wrap_dim("dims", dim, rank)) > 0)
      fail("'dims': {} is there twice", dim);
    order.push_back(wrap_dim("dims", dim, rank));
  }
  if (std::ssize(order) != rank) fail("'dims': expected {} dimensions, got {}", rank, order.size());
  give_permuted(d, order);
}

void define_flatten(Definition& d) {
  const Given& input = d.tensor("input");
  const int first = d.dim("start_dim", input);
  const int last = d.dim("end_dim", input);
  if (first > last) fail("'start_dim' comes after 'end_dim'");
  std::vector<std::string> digits;
  std::string inside = "1";
  for (int i = last; i >= first; --i) {
    digits.insert(digits.begin(),
                  spell("J // ({}){}", {inside, i == first ? "" : " % " + input.extent(i)}));
    inside += " * " + input.extent(i);
  }
  d.let("A", axes("A", first));
  d.let("Z", axes("Z", input.rank() - last - 1));
  d.give(spell("y[{A}J, {Z}] = input[{A}{}{Z}] where J in {}", {listed(digits), inside}));
}

void define_unflatten(Definition& d) {
  const Given& input = d.tensor("input");
  const int dim = d.dim("dim", input);
  std::vector<int64_t> sizes = d.integers("sizes", -1, -1);
  const int64_t whole = input.fixed(dim);
  const auto product = [&] {
    return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies{});
  };
  if (std::ranges::count(sizes, -1) == 1 && product() != 0)
    *std::ranges::find(sizes, -1) = static_cast<int64_t>(static_cast<double>(whole) / -product());
  if (sizes.empty() || std::ranges::count(sizes, -1) > 0 || product() != static_cast<double>(whole))
    fail("'sizes': their product must be {}, the size of dimension {}", whole, dim);
  std::string position = "0";
  std::vector<std::string> extents;
  for (size_t i = 0; i < sizes.size(); ++i) {
    position = spell("({}) * {} + J{}", {position, sizes[i], i});
    extents.push_back(spell("J{} in {}", {i, sizes[i]}));
  }
  d.let_around(input, dim);
  d.give(spell("y[{A}{}{Z}] = input[{A}{}, {Z}] where {}",
               {axes("J", static_cast<int>(sizes.size())), position, joined(extents, ", ")}));
}

void define_unsqueeze(Definition& d) {
  const int rank = d.tensor("input").rank();
  const int dim = wrap_dim("dim", d.integer("dim"), rank + 1);
  d.let("A", axes("A", dim));
  d.let("Z", axes("Z", rank - dim));
  d.give("y[{A}J, {Z}] = input[{A}{Z}] where J in 1");
}

void define_select(Definition& d) {
  const Given& input = d.tensor("input");
  const int dim = d.dim("dim", input);
  const int64_t index = d.integer("index");
  const auto& [size, name] = input.dim(dim);
  if (name.empty() && (index < -size || index >= size))
    fail("'index': {} is outside dimension {}, whose size is {}", index, dim, size);
  d.let_around(input, dim);
  d.give(spell("y[{A}{Z}] = input[{A}{}{}, {Z}]", {index < 0 ? "{n} " : "", index}));
}

void define_slice(Definition& d) {
  const Given& input = d.tensor("input");
  d.let_around(input, d.dim("dim", input));
  const auto end_at = [&](const char* name, const char* otherwise) -> std::string {
    if (!d.has(name)) return otherwise;
    return spell(d.integer(name) < 0 ? "max({n} {}, 0)" : "min({n}, {})", {d.integer(name)});
  };
  d.let("start", end_at("start", "0"));
  d.let("end", end_at("end", "{n}"));
  d.let("step", d.integer("step", 1));
  d.give(
      "y[{A}J, {Z}] = input[{A}{start} + J * {step}, {Z}]"
      " where J in (max({end} - {start}, 0) + {step} - 1) // {step}");
}

void define_concat(Definition& d) {
  const std::vector<Given>& parts = d.given();
  const int dim = d.dim("dim", parts[0]);
  d.let_around(parts[0], dim);
  std::string value;
  std::string start = "0";
  for (const Given& part : parts) {
    if (d.like(part.name(), parts[0]).rank() != parts[0].rank())
      fail("'{}': expected {} dimensions, got {}", part.name(), parts[0].rank(), part.rank());
    value += spell("{}[{A}J - ({}), {Z}]", {part.name(), start});
    start += " + " + part.extent(dim);
    if (&part != &parts.back()) value += spell(" if J < {} else ", {start});
  }
  d.give(spell("y[{A}J, {Z}] = {} where J in {}", {value, start}));
}

void define_pad(Definition& d) {
  const Given& input = d.tensor("input");
  const std::vector<int64_t> pads = d.integers("pad");
  const std::string& mode = d.choice("mode", {"constant", "reflect", "replicate", "circular"});
  if (pads.size() % 2 != 0 || std::ssize(pads) > 2L * input.rank())
    fail("'pad': expected a pair for each of up to {} dimensions, got {} numbers", input.rank(),
         pads.size());
  std::vector<std::string> positions, inside{"1"}, extents;
  for (int i = 0; i < input.rank(); ++i) {
    const size_t pair = 2 * static_cast<size_t>(input.rank() - 1 - i);
    const int64_t before = pair < pads.size() ? pads[pair] : 0;
    const int64_t after = pair < pads.size() ? pads[pair + 1] : 0;
    d.let("at", spell("(A{} - {})", {i, before}));
    d.let("n", input.extent(i));
    extents.push_back(d.fill(spell("A{} in {n} + {}", {i, before + after})));
    const int64_t widest = std::max(before, after);
    const char* position = "{at}";
    if (widest > 0 && mode == "constant") {
      inside.push_back(d.fill("0 <= {at} < {n}"));
    } else if (widest > 0) {
      const int64_t most =
          mode == "replicate" ? widest : input.fixed(i) - (mode == "reflect" ? 1 : 0);
      if (widest > most)
        fail("'pad': dimension {} can take {} in the mode '{}', got {}", i, most, mode, widest);
      position = mode == "reflect"
                     ? "{n} - 1 - abs({n} - 1 - abs({at}))"
                     : (mode == "circular" ? "{at} % {n}" : "min(max({at}, 0), {n} - 1)");
    }
    positions.push_back(d.fill(position));
  }
  d.give(spell("y[{}] = input[{}] if {} else const({}, input.dtype()) where {}",
               {axes("A", input.rank()), listed(positions), joined(inside, " and "),
                literal(d.real("value")), joined(extents, ", ")}));
}

Layout let_layout(Definition& d) {
  Layout layout = Layout::parse(d.text("layout"));
  std::vector<std::string> point, extents;
  for (const int64_t size : layout.sizes()) {
    point.push_back(spell("A{}", {point.size()}));
    extents.push_back(spell("{} in {}", {point.back(), size}));
  }
  d.let("A", listed(point));
  d.let("extents", joined(extents, ", "));
  d.let("at", layout.subscript(point));
  return layout;
}

void define_from_layout(Definition& d) {
  const int64_t needed = let_layout(d).cosize();
  const int64_t size = d.tensor("storage").fixed(0);
  if (size < needed) fail("'storage': the layout needs {} elements, got {}", needed, size);
  d.give("y[{A}] = storage[{at}] where {extents}");
}

void define_to_layout(Definition& d) {
  const Layout layout = let_layout(d);
  const Given& input = d.tensor("input");
  std::vector<int64_t> shape;
  for (int i = 0; i < input.rank(); ++i) shape.push_back(input.fixed(i));
  if (shape != layout.sizes())
    fail("'input': its shape is not that of the layout {}", layout.text());
  d.write(spell("y[P] = const(0, input.dtype()) where P in {}", {layout.cosize()}));
  d.give("y[{at}] =. input[{A}]");
}

}  // namespace

std::vector<Schema> shapes_operators() {
  const Parameter varying = tensor("input", "~size+:128");
  const Parameter last_fixed = tensor("input", "~size+:16 .");
  const Parameter along = tensor("input", "~size+:16 . @");
  return {
      {"transpose", define_transpose, {varying, integer("dim0"), integer("dim1")}},
      {"permute", define_permute, {varying, integers("dims")}},
      {"flatten", define_flatten, {last_fixed, integer("start_dim", 0), integer("end_dim", -1)}},
      {"unflatten",
       define_unflatten,
       {tensor("input", "~size+:16 . @."), integer("dim"), integers("sizes")}},
      {"unsqueeze", define_unsqueeze, {varying, integer("dim")}},
      {"select", define_select, {along, integer("dim"), integer("index")}},
      {"slice",
       define_slice,
       {along, integer("dim", 0), integer("start").optional(), integer("end").optional(),
        integer("step", 1)}},
      {"concat", define_concat, {tensors("tensors", "~size+:16 last @"), integer("dim", 0)}},
      {"pad",
       define_pad,
       {tensor("input", "~batch:16 .+"), integers("pad"), text("mode", "constant"),
        real("value", 0)}},
      {"from_layout", define_from_layout, {tensor("storage", "."), text("layout")}},
      {"to_layout", define_to_layout, {tensor("input", ".+"), text("layout")}},
  };
}

}  // namespace einforge::ops
