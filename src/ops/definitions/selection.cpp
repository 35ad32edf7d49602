// Running sums, the largest elements, sampling, and the routing of tokens to experts.

#include <algorithm>
#include <vector>

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops {
namespace {

void define_cumsum(Definition& d) {
  const Given& input = d.tensor("input");
  d.let_around(input, d.dim("dim", input));
  const bool is_float = input.dtype().find("float") != std::string::npos;
  d.let("x", is_float ? "input[{A}J, {Z}]" : "input[{A}J, {Z}].cast(`int64`)");
  d.give("y[{A}J, {Z}] = cumsum({x}, J)");
}

void define_argmax(Definition& d) {
  const Given& input = d.tensor("input");
  const int dim = d.dim("dim", input);
  if (input.fixed(dim) == 0) fail("'input': dimension {} is empty", dim);
  d.let_around(input, dim);
  d.write("best[{A}{Z}] argmax=! input[{A}J, {Z}]");
  d.give(d.flag("keepdim") ? "y[{A}J, {Z}] = best[{A}{Z}].cast(`int64`) where J in 1"
                           : "y[{A}{Z}] = best[{A}{Z}].cast(`int64`)");
}

/// key0[{O}J]: signed integers in the order of `value`, with NaN above all. {least} is their
/// lowest.
void write_keys(Definition& d, const std::string& value, const std::string& dtype, bool descends) {
  const bool is_wide = dtype.ends_with("64") || dtype == "uint32";
  d.let("int", is_wide ? "`int64`" : "`int32`");
  d.let("most", is_wide ? "9223372036854775807" : "2147483647");
  d.let("least", "const(-{most} - 1, {int})");
  d.let("x", value);
  if (dtype.find("float") != std::string::npos) {
    d.let("bits", "{x}.up_cast().bitcast({int})");
    d.let("key",
          "{most} if {x} != {x} else (bitwise_xor({bits}, {most}) + 1 if {bits} < 0 else {bits})");
  } else {
    d.let("key",
          dtype == "uint64" ? "bitwise_xor({x}.bitcast({int}), {least})" : "{x}.cast({int})");
  }
  d.write(descends ? "key0[{O}J] = {key}" : "key0[{O}J] = bitwise_not({key})");
}

/// pick0[{O}K]: the positions of the `k` largest keys, in order; of equal ones, the first.
///
/// Those lie in the `k` chunks with the largest maxima. So a pyramid of maxima is built, and on the
/// way down each level ranks only the members of `k` chunks, by counting those that beat each.
void write_picks(Definition& d, int64_t count, int64_t k) {
  const int64_t width = k <= 4 ? 8 : 4;
  d.let("k", k);
  d.let("width", width);
  std::vector<int64_t> counts{count};
  const auto let_level = [&](size_t level) {
    d.let("l", static_cast<int64_t>(level));
    d.let("up", static_cast<int64_t>(level) + 1);
    d.let("count", counts[level]);
  };
  while (counts.back() > std::max<int64_t>(3 * k * width / 2, 64)) {
    let_level(counts.size() - 1);
    d.let("chunks", counts.emplace_back(ceil_div(counts.back(), width)));
    d.write(
        "key{up}[{O}J] >=! key{l}[{O}J * {width} + U] if J * {width} + U < {count} else {least}"
        " where J in {chunks}, U in {width}");
  }
  for (size_t level = counts.size(); level-- > 0;) {
    let_level(level);
    if (level + 1 == counts.size()) {
      d.write("id{l}[{O}C] = C + 0 * key{l}[{O}C].cast(`int32`); seen{l}[{O}C] = key{l}[{O}C]");
    } else {
      d.write(R"(
        id{l}[{O}C] = pick{up}[{O}C // {width}] * {width} + C % {width} where C in {k} * {width}
        seen{l}[{O}C] = key{l}[{O}id{l}[{O}C]] if id{l}[{O}C] < {count} else {least})");
    }
    d.write(R"(
      rank{l}[{O}C] +=! (seen{l}[{O}J] > seen{l}[{O}C]
          or seen{l}[{O}J] == seen{l}[{O}C] and id{l}[{O}J] < id{l}[{O}C]).cast(`int32`)
      pick{l}[{O}K] +=! id{l}[{O}C] if rank{l}[{O}C] == K else 0 where K in {k})");
  }
}

void define_topk(Definition& d) {
  const Given& input = d.tensor("input");
  const int dim = d.dim("dim", input);
  d.let_around(input, dim);
  d.let("O", "{A}{Z}");
  write_keys(d, "input[{A}J, {Z}]", input.dtype(), d.flag("largest"));
  write_picks(d, input.fixed(dim), d.integer("k", 0, input.fixed(dim)));
  d.give("values[{A}K, {Z}] = input[{A}pick0[{O}K], {Z}]");
  d.give("indices[{A}K, {Z}] = pick0[{O}K].cast(`int64`)");
}

/// kept[{R}J]: `weight`, less the lightest ones that top-p drops. Weights are from 0 to 1, so their
/// bits are ordered, and a search fixes those of the cut two at a time.
void write_nucleus(Definition& d) {
  constexpr int kBits = 30;
  d.let("bits", "weight[{R}J].bitcast(`int32`)");
  d.write("whole[{R}] +=! weight[{R}J]; cut0[{R}] = 0 * whole[{R}].bitcast(`int32`)");
  for (int pass = 0; pass < kBits / 2; ++pass) {
    d.let("i", pass);
    d.let("next", pass + 1);
    d.let("step", int64_t{1} << (kBits - 2 - (2 * pass)));
    d.write(R"(
      mass{i}[{R}U] +=! weight[{R}J] if {bits} >= cut{i}[{R}] + (U + 1) * {step} else 0 where U in 3
      raised{i}[{R}] +=! (mass{i}[{R}U] >= {p} * whole[{R}] and mass{i}[{R}U] > 0).cast(`int32`)
      cut{next}[{R}] = cut{i}[{R}] + raised{i}[{R}] * {step})");
  }
  d.write("kept[{R}J] = weight[{R}J] if {bits} >= cut{next}[{R}] or {p} >= 1 else 0");
}

void define_sample(Definition& d) {
  const Given& logits = d.floats("logits");
  const int64_t count = logits.fixed(-1);
  const int64_t k = d.integer("top_k", 0);
  const bool is_cut = k > 0 && k < count;
  if (count == 0) fail("'logits': the last dimension is empty");
  d.floats("uniform");
  d.let("O", "{R}");
  d.let("heat", d.element("temperature", "{R}") + ".cast(`float32`)");
  d.let("u", d.element("uniform", "{R}") + ".cast(`float32`)");
  d.let("p", d.has("top_p") ? d.element("top_p", "{R}") + ".cast(`float32`)" : "1");
  if (is_cut) {
    write_keys(d, "logits[{R}J]", logits.dtype(), true);
    write_picks(d, count, k);
  }
  d.let("x", is_cut ? "logits[{R}pick0[{R}J]].cast(`float32`)" : "logits[{R}J].cast(`float32`)");
  d.write(R"(
    score[{R}J] = {x}
    top[{R}] >=! score[{R}J]
    weight[{R}J] = 1 if score[{R}J] == top[{R}] else
        (exp((score[{R}J] - top[{R}]) / {heat}) if {heat} > 0 else 0))");
  if (!d.has("top_p")) {
    d.write("kept[{R}J] = weight[{R}J]");
  } else if (is_cut) {
    d.write(R"(
      whole[{R}] +=! weight[{R}J]
      heavier[{R}J] +=! weight[{R}I] if weight[{R}I] > weight[{R}J] else 0
      kept[{R}J] = weight[{R}J] if heavier[{R}J] < {p} * whole[{R}] or heavier[{R}J] == 0 or {p} >= 1 else 0)");
  } else {
    write_nucleus(d);
  }
  d.let("last", (is_cut ? k : count) - 1);
  d.let(
      "sound",
      d.check(
          "0 if {heat} >= 0 and 0 <= {u} <= 1 and {p} >= 0 and abs(top[{R}]) < float(`inf`) else 1",
          "1",
          "a row needs a finite largest logit, no NaN, 'uniform' from 0 to 1, and "
          "'temperature' and 'top_p' of 0 or more"));
  d.write(R"(
    running[{R}J] = cumsum(kept[{R}J], J)
    target[{R}] = running[{R}{last}] * ({u} if {heat} > 0 else 0)
    drawn[{R}] +=! (running[{R}J] <= target[{R}] and running[{R}J] < running[{R}{last}]).cast(`int32`))");
  d.give(is_cut ? "y[{R}] = pick0[{R}drawn[{R}]] if {sound} else 0"
                : "y[{R}] = drawn[{R}] if {sound} else 0");
}

void define_moe_route(Definition& d) {
  const Given& logits = d.floats("logits");
  d.let("O", "{R}");
  write_keys(d, "logits[{R}J]", logits.dtype(), true);
  write_picks(d, logits.fixed(-1), d.integer("top_k", 1, logits.fixed(-1)));
  d.write("chosen[{R}K] = logits[{R}pick0[{R}K]].up_cast()");
  const bool is_softmax = d.choice("scoring", {"softmax", "sigmoid"}) == "softmax";
  d.write(is_softmax ? "score[{R}K] = exp(chosen[{R}K] - chosen[{R}0])"
                     : "score[{R}K] = sigmoid(chosen[{R}K])");
  if (d.flag("renormalize")) {
    d.write("whole[{R}] +=! score[{R}K]");
  } else if (is_softmax) {
    d.write("whole[{R}] +=! exp(logits[{R}J].up_cast() - chosen[{R}0])");
  }
  d.give(d.flag("renormalize") || is_softmax ? "weights[{R}K] = score[{R}K] / whole[{R}]"
                                             : "weights[{R}K] = score[{R}K]");
  d.give("experts[{R}K] = pick0[{R}K]");
}

void define_moe_sort(Definition& d) {
  d.indices("experts");
  d.let("groups", d.integer("num_experts", 1));
  d.let("known",
        d.check("experts[T, K]", "{groups}", "'experts' must be from 0 to 'num_experts' - 1"));
  d.write(R"(
    chosen[T, K] = experts[T, K].cast(`int32`) if {known} else 0
    seen[P, G] = cumsum((chosen[P // {k}, P % {k}] == G).cast(`int32`), P) where P in {tokens} * {k}, G in {groups}
    counts[G] +=! (chosen[T, K] == G).cast(`int32`) where G in {groups}
    ends[G] = cumsum(counts[G], G)
    slot[T, K] = ends[chosen[T, K]] - counts[chosen[T, K]] + seen[T * {k} + K, chosen[T, K]] - 1
    order[P] = 0 where P in {tokens} * {k})");
  d.give("order[slot[T, K]] =. T");
  d.give("offs[G] = ends[G]");
  d.give("slots[T, K] = slot[T, K]");
}

}  // namespace

std::vector<Schema> selection_operators() {
  const Parameter fixed = tensor("input", "~size+:16 . @.");
  const Parameter dim = integer("dim", -1);
  return {
      {"cumsum", define_cumsum, {tensor("input", "~size+:16 . @"), dim}},
      {"argmax", define_argmax, {fixed, dim, flag("keepdim")}},
      {"topk", define_topk, {fixed, integer("k"), dim, flag("largest", true)}},
      {"sample",
       define_sample,
       {tensor("logits", "* ."), number("uniform", "*"), number("temperature", "*", 1.0),
        integer("top_k", 0), number("top_p", "*").optional()}},
      {"moe_route",
       define_moe_route,
       {tensor("logits", "* ."), integer("top_k"), flag("renormalize", true),
        text("scoring", "softmax")}},
      {"moe_sort", define_moe_sort, {tensor("experts", "~tokens:64 k"), integer("num_experts")}},
  };
}

}  // namespace einforge::ops
