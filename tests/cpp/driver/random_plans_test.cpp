// Whatever plan the emitter accepts computes what the reference does, and stays inside its tensors.

#include "random_plans.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <map>
#include <regex>

#include "codegen/host.h"
#include "driver/compile.h"
#include "frontend/einsum.h"
#include "graph/optimize.h"
#include "ir/instructions.h"
#include "runtime/dtype.h"
#include "support/integer.h"
#include "support/log.h"

namespace einforge::testing_plans {
namespace {

/// In `text` and `tensors`, $A to $D are random extents, and $a to $d random short ones.
/// A tensor is "name type"; one that ends in "!" may be a constant. `ids` holds values below 3.
struct Case {
  std::string name;
  std::string text;
  std::vector<std::string> tensors;
  std::vector<std::string> outputs;
  /// Each plan starts with one of these, in turn.
  std::vector<plan::Rewrite> firsts;
};

std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }

const std::string kSoftmax =
    "m[I] >=! s[I, J] RANGE; e[I, J] = exp((s[I, J] - m[I]) * 0.5); z[I] +=! e[I, J] RANGE;";

std::string softmax(const std::string& range) {
  return std::regex_replace(kSoftmax, std::regex("RANGE"), range);
}

std::vector<Case> cases() {
  const std::string scores = "s[I, J] +=! q[I, D] * k[J, D];";
  const std::string causal = "where J in range(0, I + 1)";
  const std::string window = "where J in range(max(0, I - 5), I + 1)";
  const std::vector<std::string> qkv{"q float32[$A, $a]", "k float32[$A, $a]",
                                     "v float32[$A, $b]!"};
  return {
      {"matmul", "y[M, N] +=! a[M, K] * b[K, N]", {"a float32[$A, $B]", "b float32[$B, $C]!"}},
      {"batched",
       "y[B, N, M] +=! a[B, M, K] * b[B, N, K]",
       {"a float64[$a, $A, $B]", "b float64[$a, $C, $B]!"}},
      {"half",
       "t[M, N] +=! a[M, K] * b[N, K]; y[M, N] = max(t[M, N] + c[N], 0.0)",
       {"a float16[$A, $B]", "b float16[$C, $B]!", "c float16[$C]!"}},
      {"int8",
       "y[M, N] +=! a[M, K].cast(`int32`) * b[N, K].cast(`int32`)",
       {"a int8[$A, $B]", "b int8[$C, $B]!"}},
      {"mixed_bytes",
       "y[M, N] +=! a[M, J, K].cast(`int32`) * b[J, K, N].cast(`int32`)",
       {"a int8[$A, $a, $B]", "b uint8[$a, $B, $C]!"}},
      {"mlp",
       "h[M, J] +=! x[M, K] * w[K, J]; g[M, J] = tanh(h[M, J] * 0.1); y[M, N] +=! g[M, J] * u[N, "
       "J]",
       {"x float32[$A, $B]", "w float32[$B, $C]!", "u float32[$D, $C]!"}},
      {"conv",
       "y[F, H, W] +=! x[C, H * 2 + R - 1, W + S * 2 - 2].when([H * 2 + R >= 1, H * 2 + R - 1 < "
       "x.val(1),"
       " W + S * 2 >= 2, W + S * 2 - 2 < x.val(2)], 0.0) * w[F, C, R, S] where H in $b, W in $A",
       {"x float32[$a, $c, $A]", "w float32[$B, $a, 3, 3]!"}},
      {"flipped_taps",
       "y[P, F] +=! x[P - T + 4, C] * w[T, C, F] where P in $A",
       {"x float32[$A + 4, $a]", "w float32[5, $a, $B]!"}},
      {"pool",
       "y[C, H, W] >=! x[C, H * 2 + R, W * 3 + S] where H in $b, W in $A, R in 2, S in 3",
       {"x float32[$a, $b * 2, $A * 3]"}},
      {"stencils",
       "t[R, C] = sin(x[R, C]) + x[R, C + 2] where C in $B;"
       "u[R, C] = cos(t[R, C] * t[R + 1, C]) where R in $A + 1;"
       "y[R, C] = u[R, C] + u[R + 1, C] + u[R, C - 1].when([C > 0], 0.0) where R in $A",
       {"x float32[$A + 2, $B + 2]"}},
      {"shuffles",
       "y[C, R] = x[R, C] + z[C // 2, z.val(1) - 1 - R] + x[R, 0]",
       {"x float32[$A, $B]", "z float32[$B, $A]"}},
      {"narrow_transpose", "y[B, C, R] = x[R, B, C]", {"x int16[$A, $a, $B]"}},
      {"interleave",
       "y[P, C] = x[C, P] * 2.0; t[P, C] +=! y[P, C] * w[K]",
       {"x float32[$a, $A]", "w float32[$b]!"},
       {"y", "t"}},
      {"reshape",
       "y[I, J] = x[(I * $a + J) // $A, (I * $a + J) % $A] where I in $A, J in $a",
       {"x int32[$a, $A]"}},
      {"upsample",
       "y[R, C] = x[R // 2, C // 3] where R in $a * 2, C in $B * 3",
       {"x int64[$a, $B]"}},
      {"periods",
       "y[R, C] = a[R, C // 7] * b[C % 7] where C in $B * 7; z[C] +=! y[R, C] * b[C % 7]",
       {"a float32[$a, $B]", "b float32[7]!"},
       {"y", "z"}},
      {"short_last_axis",
       "t[I, P] = a[I] * b[P]; y[I, P] = t[I, P] if P == 0 else t[I, 0] + a[I]",
       {"a float32[$A]", "b float32[$a]"}},
      {"concat",
       "y[R, C] = a[R, C].when([C < a.val(1)], b[C - a.val(1), R]) where C in $B + $C",
       {"a float32[$A, $B]", "b float32[$C, $A]"}},
      {"norm",
       "h[R, C] = x[R, C] + r[R, C]; s[R] +=! h[R, C] * h[R, C]; y[R, C] = h[R, C] / (s[R] + 1.0) "
       "* g[C]",
       {"x float32[$A, $B]", "r float32[$A, $B]", "g float32[$B]!"},
       {"y", "h", "s"}},
      {"totals",
       "d[I, J] +=! abs(a[I, K] - b[J, K]); y[] +=! d[I, J] * 0.01",
       {"a float32[$A, $a]", "b float32[$B, $a]"}},
      {"extremes",
       "p[R] argmax=! x[R, C]; q[C] argmin=! x[R, C]; y[R, C] = p[R] - q[C]",
       {"x float32[$A, $B]"},
       {"y", "q"}},
      {"siblings",
       "d[I, J] +=! a[I, K] * b[J, K]; p[I] <=! d[I, J]; u[I, K] = p[I] + a[I, K]; r[J] +=! d[I, "
       "J]; q[I] argmin=! d[I, J]",
       {"a float32[$A, $a]", "b float32[$B, $a]!"},
       {"u", "q", "r"}},
      {"diagonal",
       "q[J] = exp(v[J] * 0.1); p[I, J] = tanh(q[J] * m[I, J]); y[I] = p[I, I]",
       {"v float32[$A]", "m float32[$A, $A]"},
       {"q", "p", "y"}},
      {"guarded_gather",
       "y[B, D] = t[ids[B - 1], D].when([B > 0], 0.0) + exp(t[0, D - 1]).when([D > 0], 0.0) where "
       "B in $A, D in $B",
       {"ids int32[$A]", "t float32[3, $B]"}},
      {"named_transpose", "y[I, J] = x[J, I]", {"x float32[j:$A, i:$B]"}},
      {"byte_minimum", "y[R] <=! x[R, J, C]", {"x int8[$a, $b, $A]"}},
      {"attention",
       scores + softmax("") + "p[I, J] = e[I, J] / z[I]; y[I, D] +=! p[I, J] * v[J, D]",
       qkv,
       {"y", "m"}},
      {"causal",
       scores + softmax(causal) + "o[I, D] +=! e[I, J] * v[J, D] " + causal +
           "; y[I, D] = o[I, D] / z[I]",
       qkv},
      {"sliding",
       scores + softmax(window) + "o[I, D] +=! e[I, J] * v[J, D] " + window +
           "; y[I, D] = o[I, D] / z[I]",
       qkv},
      {"band",
       "y[I, D] +=! (p[I, J] * v[J, D]).when([J <= I + 3, J >= I * 2 - 9], 0.0)",
       {"p float32[$A, $B]", "v float32[$B, $C]!"}},
      {"ragged",
       "y[R, D] +=! x[R, J, D] * w[J] where J in range(ids[R], ids[R] + 2)",
       {"ids int32[$A]", "x float32[$A, 4, $B]", "w float32[4]!"}},
      {"gather",
       "t[V, D] = exp(table[V, D] * 0.2); y[B, D] +=! t[ids[B, L], D]",
       {"ids int32[$A, $a]", "table float32[3, $B]!"}},
      {"scan",
       "t[R, C] = cumsum(x[R, C], C); u[R, C] = cumsum(t[R, C], R); y[C] >=! u[R, C]",
       {"x float32[$A, $B]"}},
      {"scatter",
       "old[D] +=! acc[V, D]; t[P, D] = sin(x[P, D]); acc[ids[P], D] +=. t[P, D] + acc[0, D];"
       "y[V, D] = acc[V, D] - old[D]",
       {"acc float32[3, $B]", "ids int32[$A]", "x float32[$A, $B]"}},
      {"last_write_wins",
       "acc[D, ids[P, Q]] =. x[P, Q, D]",
       {"acc int32[$B, 3]", "ids int32[$a, $b]", "x int32[$a, $b, $B]"}},
      {"named_matmul",
       "y[M, N] +=! a[M, K] * b[K, N]",
       {"a float32[m:$A, k:$B]", "b float32[k:$B, n:$C]"}},
      {"named_rows",
       "t[M, N] +=! a[M, K] * b[N, K]; s[M] >=! t[M, N]; y[N, M] = t[M, N] - s[M]",
       {"a float32[m:$A, $B]", "b float32[$C, $B]!"}},
      {"named_attention",
       scores + softmax("") + "o[I, D] +=! e[I, J] * v[J, D]; y[I, D] = o[I, D] / z[I]",
       {"q float32[i:$A, $a]", "k float32[j:$B, $a]", "v float32[j:$B, $b]"}},
      {"named_window",
       "y[P, F] +=! x[P + T - 1].when([P + T >= 1, P + T - 1 < x.val(0)], 0.0) * w[T, F] where P "
       "in x.val(0)",
       {"x float32[n:$A]", "w float32[3, $B]!"}},
  };
}

/// Programs for rewrites that chance would seldom apply.
std::vector<Case> rewritten_cases() {
  const std::vector<plan::Rewrite> two{plan::Winograd{"y", 2}};
  const std::vector<plan::Rewrite> both{plan::Winograd{"y", 4}, plan::Winograd{"y", 2}};
  std::vector<plan::Rewrite> float_dots;
  for (int i = 0; i < std::ssize(ir::dot_instructions()); ++i) {
    if (ir::dot_instructions()[i].sum.is_float())
      float_dots.emplace_back(plan::UseDot{"y", i, i % 2 == 0});
  }
  return {
      {"winograd",
       "t[N, F, H, W] +=! x[N, C, H + R - 1, W + S - 1].when([1 <= H + R <= x.val(2), 1 <= W + S "
       "<= x.val(3)], 0.0) * w[F, C, R, S] where H in x.val(2), W in x.val(3);"
       "y[N, F, H, W] = max(t[N, F, H, W] + b[F], 0.0)",
       {"x float32[2, $a + 1, $b + 1, $c * 3]", "w float32[$B, $a + 1, 3, 3]!", "b float32[$B]!"},
       {},
       both},
      {"winograd_flipped_in_groups",
       "y[P, G, F] +=! w[G, T, J, C, F] * x[P - T + 2, G, J, C] where P in $A + 1",
       {"x float64[$A + 3, $a, 2, $b]", "w float64[$a, 3, 2, $b, $B]!"},
       {},
       both},
      {"winograd_beside_a_stride",
       "y[H, W, F] +=! (x[H * 2 + R, W + S - 2, C] * w[F, R, S, C]).when([W + S >= 2], 0.0) "
       "where H in $b, W in $A + 1",
       {"x float32[$b * 3, $A + 1, $a + 1]", "w float32[$B, 2, 3, $a + 1]!"},
       {},
       both},
      {"winograd_cube",
       "y[D, H, W, F] +=! x[D + Q, H + R, W + S, C] * w[Q, R, S, C, F] where D in 3, H in $b + 1, "
       "W in $c + 1",
       {"x float32[5, $b + 3, $c + 3, $a + 1]", "w float32[3, 3, 3, $a + 1, $d]!"},
       {},
       two},
      {"winograd_named",
       "y[N, P, F] +=! x[N, P + T - 1, C].when([1 <= P + T <= x.val(1)], 0.0) * w[T, C, F] where P "
       "in x.val(1)",
       {"x float32[n:$a, p:$A, c:$b]", "w float32[3, c:$b, $c]"},
       {},
       both},
      {"bfloat16_dots",
       "y[M, N] +=! a[M, K].cast(`float32`) * b[N, K].cast(`float32`)",
       {"a bfloat16[$A, $B + 1]", "b bfloat16[$C, $B + 1]!"},
       {},
       float_dots},
  };
}

/// Memory that starts or ends at a page that cannot be touched.
class Fenced {
 public:
  Fenced(ir::Type type, std::vector<int64_t> shape, bool at_end)
      : type_(type), shape_(std::move(shape)) {
    for (const int64_t extent : shape_) count_ *= extent;
    const int64_t bytes = count_ * type.bytes();
    const int64_t usable = round_up(bytes, kFence);
    size_ = usable + (2 * kFence);
    pages_ =
        static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages_ + kFence, usable, PROT_READ | PROT_WRITE);
    data_ = pages_ + kFence + (at_end ? usable - bytes : 0);
    std::memset(data_, 0x7B, bytes);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(pages_, size_); }

  void fill(Dice& dice, bool as_ids) {
    for (int64_t i = 0; i < count_; ++i) {
      const int value = type_.is_float() ? dice.below(9) - 4 : dice.below(as_ids ? 3 : 256);
      runtime::store_integer(type_, data_ + (i * type_.bytes()), value);
    }
  }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all(count_);
    for (int64_t i = 0; i < count_; ++i)
      all[i] = runtime::load_real(type_, data_ + (i * type_.bytes()));
    return all;
  }

  DLTensor view() {
    return {data_,
            {kDLCPU, 0},
            static_cast<int>(shape_.size()),
            runtime::to_dlpack(type_),
            shape_.data()};
  }

 private:
  static constexpr int64_t kFence = 1 << 16;
  ir::Type type_;
  std::vector<int64_t> shape_;
  int64_t count_ = 1;
  int64_t size_;
  char* pages_;
  char* data_;
};

/// Puts in the extents, and works out "3 + 4" and "3 * 4".
std::string with_extents(std::string text, const std::map<char, int>& extents) {
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) {
    int value = extents.at(text[at + 1]);
    size_t length = 2;
    std::smatch more;
    const std::string rest = text.substr(at + 2);
    if (std::regex_search(rest, more, std::regex(R"(^ ([+*]) (\$.|\d+))"))) {
      const int other = more.str(2)[0] == '$' ? extents.at(more.str(2)[1]) : std::stoi(more[2]);
      value = more[1] == "+" ? value + other : value * other;
      length += more.length();
    }
    text.replace(at, length, std::to_string(value));
  }
  return text;
}

frontend::EinsumProgram instantiate(const Case& c, Dice& dice) {
  std::map<char, int> extents;
  for (const char name : {'A', 'B', 'C', 'D'})
    extents[name] = dice.among({1, 2, 7, 15, 16, 17, 31, 33, 48, 66, 97});
  for (const char name : {'a', 'b', 'c', 'd'}) extents[name] = dice.among({1, 2, 3, 5, 8});
  frontend::EinsumProgram program{.text = with_extents(c.text, extents), .outputs = c.outputs};
  for (std::string tensor : c.tensors) {
    const bool is_constant = tensor.ends_with('!') && dice.one_in(2);
    if (tensor.ends_with('!')) tensor.pop_back();
    const size_t space = tensor.find(' ');
    (is_constant ? program.constants : program.inputs)
        .push_back(frontend::parse_declaration(tensor.substr(0, space),
                                               with_extents(tensor.substr(space + 1), extents)));
  }
  return program;
}

using Tensors = std::vector<std::unique_ptr<Fenced>>;

/// `sized` gives the named sizes as its samples.
Tensors make_tensors(const graph::Graph& sized, const std::vector<graph::Port>& ports,
                     uint64_t seed) {
  Dice dice(seed);
  Tensors tensors;
  for (const graph::Port& port : ports) {
    std::vector<int64_t> shape;
    for (const ir::Expr& extent : port.buffer->shape) shape.push_back(sized.sample(extent));
    tensors.push_back(std::make_unique<Fenced>(port.buffer->type, shape, dice.one_in(2)));
    if (&ports != &sized.outputs) tensors.back()->fill(dice, port.name == "ids");
  }
  return tensors;
}

std::vector<DLTensor> views(const Tensors& tensors) {
  std::vector<DLTensor> all;
  for (const auto& tensor : tensors) all.push_back(tensor->view());
  return all;
}

/// Every input and output after a call, one after another.
std::vector<double> call(const driver::Compiled& compiled, const graph::Graph& sized,
                         uint64_t seed) {
  const Tensors inputs = make_tensors(sized, sized.inputs, seed);
  const Tensors outputs = make_tensors(sized, sized.outputs, seed);
  const std::vector<DLTensor> input_views = views(inputs);
  compiled.kernel.call_into(std::vector<Argument>(input_views.begin(), input_views.end()),
                            views(outputs), {});
  std::vector<double> all;
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const auto& tensor : *tensors)
      std::ranges::copy(tensor->values(), std::back_inserter(all));
  }
  return all;
}

void expect_same(const std::vector<double>& got, const std::vector<double>& want, double slack) {
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    if (std::abs(got[i] - want[i]) < slack) continue;
    // Inputs are small integers, so whole results are exact.
    const bool is_whole = got[i] == std::round(got[i]) && want[i] == std::round(want[i]);
    ASSERT_NEAR(got[i], want[i], is_whole ? 0 : 1e-4 + (1e-5 * std::abs(want[i])))
        << "at element " << i;
  }
}

void expect_right(graph::Graph graph, const std::string& plan, const std::string& isa,
                  uint64_t seed) {
  SCOPED_TRACE(isa + " " + plan);
  Dice dice(seed);
  setenv("EINFORGE_ARCH_LIST", isa.c_str(), 1);
  const Tensors constants = make_tensors(graph, graph.constants, seed);
  const std::vector<DLTensor> constant_views = views(constants);
  const WarningCollector warnings;
  const auto native = driver::compile(driver::find_backend("cpu"),
                                      {graph, constant_views, plan, 3, seed % 10 == 9});
  const auto reference =
      driver::compile(driver::find_backend("interpreter"), {graph, constant_views});
  unsetenv("EINFORGE_ARCH_LIST");
  ASSERT_THAT(warnings.warnings(), testing::IsEmpty());
  ASSERT_EQ(native->report.plan, plan);

  // Winograd's error is relative to a whole tile, not to each output.
  const double slack = plan.find("winograd") == std::string::npos ? 0 : 1e-3;
  for (int round = 0; round < (graph.sizes.empty() ? 1 : 4); ++round) {
    expect_same(call(*native, graph, seed + round), call(*reference, graph, seed + round), slack);
    for (graph::Size& size : graph.sizes) size.sample = dice.among({0, 1, 5, 16, 37, 130});
  }
}

void check_one(const Case& c, uint64_t seed) {
  Dice dice(seed);
  graph::Graph graph = frontend::build_graph(instantiate(c, dice));
  // A define sends the plan through printed C++, which takes too long for the short sweep.
  if (seed % 21 == 20) graph.defines.push_back({"unused", "0"});
  graph::Graph optimized = graph;
  graph::optimize(optimized);
  SCOPED_TRACE(testing::Message() << "seed " << seed << "\n" << to_string(optimized));
  std::optional<plan::Rewrite> first;
  if (!c.firsts.empty()) first = c.firsts[seed % c.firsts.size()];
  const std::string plan = plan::to_json(random_plan(optimized, dice, first));
  const std::vector<std::string> isas = codegen::host_isas();
  expect_right(graph, plan, isas[dice.below(isas.size())], seed);
}

class RandomPlans : public testing::TestWithParam<Case> {};

TEST_P(RandomPlans, AgreeWithTheReference) {
  const char* requested = std::getenv("EINFORGE_RANDOM_PLANS");
  uint64_t count = requested != nullptr ? std::stoull(requested) : 20;
  // These plans are several times as large.
  if (!GetParam().firsts.empty()) count = ceil_div(static_cast<int64_t>(count), 5);
  for (uint64_t seed = 0; seed < count && !HasFailure(); ++seed) check_one(GetParam(), seed);
}

TEST(FixedPlans, StridedLoadsKeepTheirMasksInVectorsWiderThanTheMachines) {
  const frontend::EinsumProgram program{
      "y[F, H, W] +=! x[C, W + S * 2 - 2].when([1 <= H * 2 + R < 2, 2 <= W + S * 2 < 9], 0.0) * "
      "w[F, C, R, S] where H in 3, W in 7",
      {frontend::parse_declaration("x", "float32[2, 7]"),
       frontend::parse_declaration("w", "float32[7, 2, 3, 3]")}};
  const plan::Plan plan{.run = {{"y", {}, {0, 1, 2}, {3, 16, 3, {{1, 3}, {0, 4}}}}}};
  for (const std::string& isa : codegen::host_isas()) {
    for (uint64_t seed = 0; seed < 4; ++seed)
      expect_right(frontend::build_graph(program), plan::to_json(plan), isa, seed);
  }
}

INSTANTIATE_TEST_SUITE_P(Programs, RandomPlans, testing::ValuesIn(cases()),
                         [](const auto& test) { return test.param.name; });
INSTANTIATE_TEST_SUITE_P(Rewritten, RandomPlans, testing::ValuesIn(rewritten_cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace einforge::testing_plans
