// Convolution, pooling and resizing, on [batch, channels, 1 to 3 dimensions of space].

#include <algorithm>
#include <cmath>

#include "ops/conv2d.h"
#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops {
namespace {

int space_of(const Given& input) {
  if (input.rank() < 3 || input.rank() > 5)
    fail("'input': expected 3 to 5 dimensions, got {}", input.rank());
  return input.rank() - 2;
}

void check_fit(int i, const Given& input, int64_t output) {
  if (output >= 1) return;
  fail("the window does not fit dimension {} of 'input', which is {}", i + 2, input.fixed(i + 2));
}

/// Windows along all of space. Output X0 reads by its tap K0, and so on.
struct Sliding {
  std::vector<std::string> positions, inside, outputs, taps;

  void add(const std::string& position, int64_t size, int64_t output, int64_t count) {
    const size_t i = positions.size();
    positions.push_back(position);
    inside.push_back(spell("0 <= {} < {}", {position, size}));
    outputs.push_back(spell("X{} in {}", {i, output}));
    taps.push_back(spell("K{} in {}", {i, count}));
  }

  void let(Definition& d) const {
    const int count = static_cast<int>(positions.size());
    d.let("X", axes("X", count));
    d.let("K", axes("K", count));
    d.let("at", listed(positions));
    d.let("inside", joined(inside, " and "));
    d.let("outputs", joined(outputs, ", "));
    d.let("taps", joined(taps, ", "));
  }
};

struct Settings {
  std::vector<int64_t> taps, stride, padding, dilation;

  [[nodiscard]] int64_t reach(size_t i) const { return ((taps[i] - 1) * dilation[i]) + 1; }

  [[nodiscard]] int64_t output(size_t i, int64_t size, bool rounds_up) const {
    const int64_t room = size + (2 * padding[i]) - reach(i);
    if (!rounds_up) return floor_div(room, stride[i]) + 1;
    const int64_t count = floor_div(room + stride[i] - 1, stride[i]) + 1;
    return (count - 1) * stride[i] >= size + padding[i] ? count - 1 : count;
  }

  void let(Definition& d, const Given& input, bool rounds_up) const {
    Sliding sliding;
    for (int i = 0; i < std::ssize(taps); ++i) {
      check_fit(i, input, output(i, input.fixed(i + 2), rounds_up));
      sliding.add(spell("X{} * {} + K{} * {} - {}", {i, stride[i], i, dilation[i], padding[i]}),
                  input.fixed(i + 2), output(i, input.fixed(i + 2), rounds_up), taps[i]);
    }
    sliding.let(d);
  }
};

/// Output X + padding is Q * stride + P. The taps of each phase P make an ordinary convolution.
void write_transposed(Definition& d, const Settings& settings) {
  const Given& input = d.tensor("input");
  const int space = space_of(input);
  const std::vector<int64_t> extra = d.integers("output_padding", space, 0);
  Sliding sliding;
  std::vector<std::string> taps, exist, phases, picks, quotients, sizes;
  for (int i = 0; i < space; ++i) {
    const int64_t stride = settings.stride[i];
    const int64_t padding = settings.padding[i];
    if (extra[i] >= std::max(stride, settings.dilation[i]))
      fail("'output_padding': expected less than the stride or the dilation, got {}", extra[i]);
    const int64_t size =
        ((input.fixed(i + 2) - 1) * stride) - (2 * padding) + settings.reach(i) + extra[i];
    check_fit(i, input, size);
    sliding.add(spell("X{} - K{}", {i, i}), input.fixed(i + 2), ceil_div(size + padding, stride),
                ceil_div(settings.reach(i), stride));
    const std::string spread = spell("(K{} * {} + P{})", {i, stride, i});
    taps.push_back(spell("{} // {}", {spread, settings.dilation[i]}));
    exist.push_back(spell("{} < {} and {} % {} == 0",
                          {spread, settings.reach(i), spread, settings.dilation[i]}));
    phases.push_back(spell("P{} in {}", {i, stride}));
    picks.push_back(spell("(X{} + {}) % {}", {i, padding, stride}));
    quotients.push_back(spell("(X{} + {}) // {}", {i, padding, stride}));
    sizes.push_back(spell("X{} in {}", {i, size}));
  }
  sliding.let(d);
  d.let("P", axes("P", space));
  d.write(
      spell("split[G, O, {P}C, {K}] = weight[G * {inputs} + C, O, {}].up_cast() if {} else 0"
            " where G in {groups}, C in {inputs}, {}, {taps}",
            {listed(taps), joined(exist, " and "), joined(phases, ", ")}));
  d.write(
      "sum[B, G, O, {P}{X}] +=! (input[B, G * {inputs} + C, {at}].up_cast() if {inside} else 0)"
      " * split[G, O, {P}C, {K}] where {outputs}");
  d.write(
      spell("whole[B, N, {X}] = sum[B, N // {share}, N % {share}, {}{}] where N in {groups} * "
            "{share}, {}",
            {listed(picks), listed(quotients), joined(sizes, ", ")}));
}

void define_convolution(Definition& d) {
  const Given& input = d.floats("input");
  const Given& weight = d.like("weight", input);
  const int space = space_of(input);
  if (weight.rank() != input.rank())
    fail("'weight': expected {} dimensions, as 'input' has, got {}", input.rank(), weight.rank());
  const bool is_transposed = d.flag("transposed");
  const int64_t groups = d.integer("groups", 1);
  if (weight.fixed(0) % groups != 0 || weight.fixed(0) == 0 || weight.fixed(1) == 0)
    fail("'groups': {} do not divide a 'weight' of {} by {} channels", groups, weight.fixed(0),
         weight.fixed(1));
  const int64_t inputs = is_transposed ? weight.fixed(0) / groups : weight.fixed(1);
  const int64_t share = is_transposed ? weight.fixed(1) : weight.fixed(0) / groups;
  if (input.fixed(1) != inputs * groups)
    fail("'input' has {} channels, but 'weight' takes {}", input.fixed(1), inputs * groups);
  if (d.has("bias") && d.like("bias", input).fixed(0) != share * groups)
    fail("'bias': expected {} elements, got {}", share * groups, d.tensor("bias").fixed(0));
  Settings settings{{},
                    d.integers("stride", space, 1),
                    d.integers("padding", space, 0),
                    d.integers("dilation", space, 1)};
  for (int i = 2; i < weight.rank(); ++i) {
    if (settings.taps.emplace_back(weight.fixed(i)) == 0) fail("'weight': its window is empty");
  }
  d.let("groups", groups);
  d.let("inputs", inputs);
  d.let("share", share);
  if (is_transposed) {
    write_transposed(d, settings);
  } else if (settings.let(d, input, false); groups == 1 || share == 1) {
    d.let("channel", groups == 1 ? "C" : "N * {inputs} + C");
    d.write(
        "whole[B, N, {X}] +=! (input[B, {channel}, {at}].up_cast() if {inside} else 0)"
        " * weight[N, C, {K}].up_cast() where {outputs}");
  } else {
    d.write(R"(
      sum[B, G, O, {X}] +=! (input[B, G * {inputs} + C, {at}].up_cast() if {inside} else 0)
          * weight[G * {share} + O, C, {K}].up_cast() where G in {groups}, O in {share}, {outputs}
      whole[B, N, {X}] = sum[B, N // {share}, N % {share}, {X}] where N in {groups} * {share})");
  }
  give_product(d, "B, N, {X}", "whole[B, N, {X}]", input.dtype());
}

/// TVM's: NHWC data and OHWI weights, where "SAME" puts an odd cell of padding at the end.
void define_conv2d(Definition& d) {
  const Given& data = d.tensor("data");
  const Given& weight = d.like("weight", data);
  if (data.fixed(3) != weight.fixed(3))
    fail("'data' has {} channels, but 'weight' takes {}", data.fixed(3), weight.fixed(3));
  const bool is_same = is_same_padding(d.name(), d.text("pad"));
  const int64_t stride = d.integer("stride", 1);
  Sliding sliding;
  for (int i = 0; i < 2; ++i) {
    const int64_t size = data.fixed(i + 1);
    const int64_t taps = weight.fixed(i + 1);
    const int64_t padding = is_same ? same_padding(size, taps, stride) : 0;
    sliding.add(spell("X{} * {} + K{} - {}", {i, stride, i, padding / 2}), size,
                window_count(d.name(), i, size == 0 ? 0 : size + padding, taps, stride), taps);
  }
  sliding.let(d);
  d.give("y[B, {X}N] +=! (data[B, {at}C] if {inside} else 0) * weight[N, {K}C] where {outputs}");
}

Settings let_pooling(Definition& d) {
  const Given& input = d.floats("input");
  const int space = space_of(input);
  const std::vector<int64_t> taps = d.integers("kernel_size", space, 1);
  Settings settings{
      taps, d.has("stride") ? d.integers("stride", space, 1) : taps,
      d.integers("padding", space, 0),
      d.offers("dilation") ? d.integers("dilation", space, 1) : std::vector<int64_t>(space, 1)};
  for (int i = 0; i < space; ++i) {
    if (2 * settings.padding[i] > settings.reach(i))
      fail("'padding': expected at most half of the window, got {}", settings.padding[i]);
  }
  settings.let(d, input, d.flag("ceil_mode"));
  return settings;
}

void define_max_pool(Definition& d) {
  let_pooling(d);
  d.give(
      "y[B, C, {X}] >=! input[B, C, {at}] if {inside} else float(`-inf`) where {outputs}, {taps}");
}

void define_avg_pool(Definition& d) {
  const Settings settings = let_pooling(d);
  std::vector<std::string> counts;
  for (int i = 0; i < std::ssize(settings.taps); ++i) {
    const int64_t counted = d.flag("count_include_pad") ? settings.padding[i] : 0;
    const std::string first = spell("X{} * {} - {}", {i, settings.stride[i], settings.padding[i]});
    counts.push_back(spell(
        "(min({} + {}, {}) - max({}, {}))",
        {first, settings.taps[i], d.tensor("input").fixed(i + 2) + counted, first, -counted}));
  }
  d.write(
      "sum[B, C, {X}] +=! input[B, C, {at}].up_cast() if {inside} else 0 where {outputs}, {taps}");
  d.give("y[B, C, {X}] = (sum[B, C, {X}] / (" + joined(counts, " * ") + ")).cast(input.dtype())");
}

void define_adaptive_avg_pool(Definition& d) {
  const Given& input = d.floats("input");
  const int space = space_of(input);
  const std::vector<int64_t> sizes = d.integers("output_size", space, 1);
  std::vector<std::string> positions, ranges, counts;
  for (int i = 0; i < space; ++i) {
    const int64_t size = input.fixed(i + 2);
    const std::string first = spell("X{} * {} // {}", {i, size, sizes[i]});
    const std::string count =
        size % sizes[i] == 0
            ? std::to_string(size / sizes[i])
            : spell("(((X{} + 1) * {} + {}) // {} - {})", {i, size, sizes[i] - 1, sizes[i], first});
    positions.push_back(spell("{} + K{}", {first, i}));
    ranges.push_back(spell("X{} in {}, K{} in range({})", {i, sizes[i], i, count}));
    counts.push_back(count);
  }
  d.let("X", axes("X", space));
  d.write(spell("sum[B, C, {X}] +=! input[B, C, {}].up_cast() where {}",
                {listed(positions), joined(ranges, ", ")}));
  d.give("y[B, C, {X}] = (sum[B, C, {X}] / (" + joined(counts, " * ") + ")).cast(input.dtype())");
}

/// One dimension at a time, from the last.
void define_interpolate(Definition& d) {
  const Given& input = d.floats("input");
  const int space = space_of(input);
  const bool is_nearest =
      d.choice("mode", {"nearest", "linear", "bilinear", "trilinear"}) == "nearest";
  if (d.has("size") == d.has("scale_factor")) fail("expected either 'size' or 'scale_factor'");
  if (is_nearest && d.flag("align_corners")) fail("'align_corners' is not for the mode 'nearest'");
  const double factor = d.has("size") ? 0 : d.real("scale_factor");
  if (d.has("scale_factor") && !(factor > 0 && factor < 1 << 20))
    fail("'scale_factor': expected a positive number below 2^20, got {}", factor);
  d.let("from", "input");
  for (int i = space; i-- > 0;) {
    const int64_t size = input.fixed(i + 2);
    const int64_t wanted = d.has("size") ? d.integers("size", space, 1)[i]
                                         : static_cast<int64_t>(static_cast<double>(size) * factor);
    if (size == 0 || wanted == 0)
      fail("dimension {} of 'input' or of the result would be empty", i + 2);
    const auto ratio = [](int64_t a, int64_t b) {
      return static_cast<double>(a) / static_cast<double>(b);
    };
    d.let_around(input, i + 2);
    d.let("i", i);
    d.let("wanted", wanted);
    d.let("step",
          literal(d.flag("align_corners") ? ratio(size - 1, std::max<int64_t>(wanted - 1, 1))
                                          : (factor > 0 ? 1 / factor : ratio(size, wanted))));
    d.let("real", input.dtype() == "float64" ? "X.cast(`float64`)" : "X.cast(`float32`)");
    if (is_nearest) {
      const bool repeats = wanted % size == 0 && (factor == 0 || factor == std::floor(factor));
      d.let("at",
            repeats ? spell("X // {}", {wanted / size}) : "min(floor({real} * {step}), {n} - 1)");
      d.write("pass{i}[{A}X, {Z}] = {from}[{A}{at}, {Z}] where X in {wanted}");
    } else {
      d.let("at",
            d.flag("align_corners") ? "{real} * {step}" : "max(({real} + 0.5) * {step} - 0.5, 0)");
      d.write(R"(
        low{i}[X] = min(floor({at}).cast(`int32`), {n} - 1) where X in {wanted}
        part{i}[X] = {at} - low{i}[X]
        pass{i}[{A}X, {Z}] = {from}[{A}low{i}[X], {Z}].up_cast() * (1 - part{i}[X])
            + {from}[{A}min(low{i}[X] + 1, {n} - 1), {Z}].up_cast() * part{i}[X])");
    }
    d.let("from", "pass{i}");
  }
  d.give("y[{A}X, {Z}] = pass0[{A}X, {Z}].cast(input.dtype())");
}

}  // namespace

std::vector<Schema> windows_operators() {
  using List = std::vector<int64_t>;
  const Parameter input = tensor("input", "~batch . .+");
  const Parameter window = integers("kernel_size");
  const Parameter stride = integers("stride").optional();
  const Parameter padding = integers("padding", List{0});
  const Parameter dilation = integers("dilation", List{1});
  return {
      {"convolution",
       define_convolution,
       {input, tensor("weight", ". . .+"), tensor("bias", ".").optional(),
        integers("stride", List{1}), padding, dilation, flag("transposed"),
        integers("output_padding", List{0}), integer("groups", 1), text("activation").optional()}},
      {"conv2d",
       define_conv2d,
       {tensor("data", "~batch . . ."), tensor("weight", ". . . ."), text("pad", "SAME"),
        integer("stride", 1)}},
      {"max_pool", define_max_pool, {input, window, stride, padding, dilation, flag("ceil_mode")}},
      {"avg_pool",
       define_avg_pool,
       {input, window, stride, padding, flag("ceil_mode"), flag("count_include_pad", true)}},
      {"adaptive_avg_pool", define_adaptive_avg_pool, {input, integers("output_size")}},
      {"interpolate",
       define_interpolate,
       {input, integers("size").optional(), real("scale_factor").optional(),
        text("mode", "nearest"), flag("align_corners")}},
  };
}

}  // namespace einforge::ops
