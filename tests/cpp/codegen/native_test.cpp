// The host, the quality of the machine code, and the loader.

#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <map>
#include <numeric>
#include <sstream>

#include "einforge/error.h"
#include "harness.h"

namespace einforge::codegen {
namespace {

using ir::Expr;
using ir::index;
using testing::HasSubstr;
using testing::ThrowsMessage;

EINFORGE_ON_EACH_ISA(NativeTest);

TEST(Host, TheDefaultIsTheBestInstructionSet) {
  const Machine machine = detect_machine("", 3);
  EXPECT_EQ(machine.isa, host_isas().front());
  EXPECT_EQ(machine.threads, 3);
  EXPECT_TRUE(std::ranges::is_sorted(machine.features));
  EXPECT_LT(machine.l1_bytes, machine.l2_bytes);
  EXPECT_NE(host_cpu_name(), "");
}

TEST(Host, RefusesWhatItCannotRun) {
  const char* foreign = host_isas().front() == "neon" ? "avx2" : "neon";
  EXPECT_THAT([&] { detect_machine(foreign, 1); }, ThrowsMessage<Error>(HasSubstr("cannot run")));
  EXPECT_THAT([] { detect_machine("avx3", 1); }, ThrowsMessage<Error>(HasSubstr("'avx3'")));
}

/// c = a b for one register tile of `rows` by `vectors`, with b packed and the depth a scalar.
/// Each task takes the next rows of a and c.
ir::Function product_tile(int rows, int vectors, const Machine& machine) {
  const int lanes = machine.vector_bytes / 4;
  const int64_t columns = int64_t{vectors} * lanes;
  const ir::Buffer a = flat_buffer(ir::kFloat32);
  const ir::Buffer b = flat_buffer(ir::kFloat32);
  const ir::Buffer c = flat_buffer(ir::kFloat32);
  const ir::Buffer sums = ir::make_buffer("sums", ir::kFloat32.with_lanes(lanes),
                                          {index(int64_t{rows} * vectors)}, ir::Scope::Register);
  const Expr depth = ir::var("depth");
  const Expr k = ir::var("k");
  const auto body = [&](const Expr& task) {
    ir::Stmts clear;
    ir::Stmts add;
    ir::Stmts write;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const Expr slot = index((row * vectors) + vector);
        const Expr sum = ir::load(sums, {slot});
        const Expr left = ir::load(a, {(task * depth + k) * rows + row});
        const Expr right = ir::load(b, {lanes_from(k * columns + (vector * lanes), lanes)});
        const Expr place = (task * rows + row) * columns + (vector * lanes);
        clear.push_back(ir::store(sums, {slot}, ir::real(sums->type, 0)));
        add.push_back(ir::store(sums, {slot}, sum + left * right));
        write.push_back(ir::store(c, {lanes_from(place, lanes)}, sum));
      }
    }
    const ir::Stmt reduce = ir::loop(k, index(0), depth, ir::LoopKind::Serial, ir::seq(add));
    return ir::allocate(sums, ir::seq({ir::seq(clear), reduce, ir::seq(write)}));
  };
  return for_each_task({a, b, c}, {depth}, body, machine);
}

/// How often each instruction occurs in the shortest loop.
std::map<std::string, int> inner_loop(const std::string& assembly) {
  std::map<std::string, size_t> labels;
  std::vector<std::string> all;
  std::vector<std::string> shortest;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    std::string word;
    std::string operand;
    std::istringstream(line) >> word >> operand;
    if (word.ends_with(':')) labels[word] = all.size();
    if (word.empty() || word.starts_with('.')) continue;
    all.push_back(word);
    const auto target = labels.find(operand + ":");
    if (target == labels.end() || word == "jmp" || word == "b") continue;
    const std::vector body(all.begin() + static_cast<ptrdiff_t>(target->second), all.end());
    if (shortest.empty() || body.size() < shortest.size()) shortest = body;
  }
  std::map<std::string, int> counts;
  for (const std::string& instruction : shortest) ++counts[instruction];
  return counts;
}

int total(const std::map<std::string, int>& counts) {
  int sum = 0;
  for (const auto& [instruction, count] : counts) sum += count;
  return sum;
}

TEST(Quality, AFullRegisterTileNeitherSpillsNorCopies) {
  constexpr int kLoopOverhead = 4;
  for (const auto& [isa, cpu, rows, vectors] : {std::tuple("avx512", "icelake-server", 6, 4),
                                                {"avx512", "skylake-avx512", 14, 2},
                                                {"avx512", "znver4", 14, 2},
                                                {"avx2", "haswell", 6, 2},
                                                {"neon", "neoverse-n1", 6, 4}}) {
    Machine machine = baseline_machine(isa);
    machine.cpu = cpu;
    auto counts = inner_loop(compile_assembly({product_tile(rows, vectors, machine)}, machine));
    EXPECT_EQ(counts["vfmadd231ps"] + counts["fmla"], rows * vectors) << cpu;
    EXPECT_LE(total(counts), (rows * vectors) + rows + vectors + kLoopOverhead) << cpu;
  }
}

TEST(Quality, ExtremaTakeFewInstructions) {
  const Formula copy = [](const Expr& x, const Expr&) { return x; };
  const Formula relu = [](const Expr& x, const Expr&) { return max(x, ir::real(x.type(), 0)); };
  for (const char* isa : {"avx512", "avx2", "neon"}) {
    const Machine machine = baseline_machine(isa);
    const auto length = [&](const Formula& formula) {
      const auto function = elementwise(ir::kFloat32, machine.vector_bytes / 4, formula, machine);
      return total(inner_loop(compile_assembly({function}, machine)));
    };
    EXPECT_LE(length(relu), length(copy) + 1) << isa;
    EXPECT_LE(length(ir::max), length(copy) + 3) << isa;
  }
}

TEST(Quality, AProcessorsNameEnablesNoInstructions) {
  Machine machine = baseline_machine("avx2");
  machine.cpu = "znver4";
  const Formula sum = [](const Expr& x, const Expr& y) { return x + y; };
  const std::string code = compile_assembly({elementwise(ir::kFloat32, 16, sum, machine)}, machine);
  EXPECT_THAT(code, testing::AllOf(HasSubstr("%ymm"), testing::Not(HasSubstr("%zmm"))));
}

TEST_P(NativeTest, ARegisterTileMultiplies) {
  constexpr int kRows = 3;
  constexpr int kDepth = 5;
  const int columns = 2 * native_lanes;
  std::vector<float> a(size_t{kRows} * kDepth);
  std::vector<float> b(size_t{kDepth} * columns);
  std::vector<float> c(size_t{kRows} * columns);
  std::iota(a.begin(), a.end(), -4);
  std::iota(b.begin(), b.end(), -30);
  Runnable(product_tile(kRows, 2, machine), machine)(1, {a.data(), b.data(), c.data()}, {kDepth});
  for (int i = 0; i < kRows * columns; ++i) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) {
      sum += a[(k * kRows) + (i / columns)] * b[(k * columns) + (i % columns)];
    }
    ASSERT_EQ(c[i], sum);
  }
}

ir::Function writing(int64_t value, const Machine& machine) {
  const ir::Buffer out = flat_buffer(ir::kInt64);
  const auto body = [&](const Expr& task) {
    return ir::store(out, {task}, ir::constant(ir::kInt64, value));
  };
  return for_each_task({out}, {}, body, machine);
}

int64_t written_by(const LoadedObject& object, std::string_view name = "kernel") {
  int64_t value = -1;
  void* buffer = &value;
  object.function(name)(&buffer, nullptr, 0, 1, nullptr);
  return value;
}

LoadedObject load_writing(int64_t value) {
  const Machine machine = detect_machine("", 1);
  return LoadedObject(compile_object({writing(value, machine)}, machine));
}

TEST(Loader, AnObjectHoldsAnyNumberOfFunctions) {
  const Machine machine = detect_machine("", 1);
  ir::Function second = writing(2, machine);
  second.name = "second";
  const LoadedObject both(compile_object({writing(1, machine), second}, machine));
  EXPECT_EQ(written_by(both), 1);
  EXPECT_EQ(written_by(both, "second"), 2);
  const LoadedObject none(compile_object({}, machine));
  EXPECT_THAT([&] { written_by(none); }, ThrowsMessage<Error>(HasSubstr("'kernel'")));
}

TEST(Loader, ObjectsFromManyThreadsShareNames) {
  std::vector<std::future<LoadedObject>> pending(8);
  for (int i = 0; i < 8; ++i) pending[i] = std::async(std::launch::async, load_writing, i);
  std::vector<LoadedObject> objects;
  objects.reserve(pending.size());
  for (auto& object : pending) objects.push_back(object.get());
  objects.erase(objects.begin());
  for (int i = 1; i < 8; ++i) EXPECT_EQ(written_by(objects[i - 1]), i);
}

TEST(Loader, CodeIsUnmappedWithItsObject) {
  char* page = nullptr;
  unsigned char resident = 0;
  {
    const LoadedObject object = load_writing(1);
    page = reinterpret_cast<char*>(object.function("kernel"));
    page -= reinterpret_cast<uintptr_t>(page) % sysconf(_SC_PAGESIZE);
    ASSERT_EQ(mincore(page, 1, &resident), 0);
  }
  EXPECT_NE(mincore(page, 1, &resident), 0);
}

TEST(Loader, WorksAfterAFork) {
  const LoadedObject before = load_writing(3);
  EXPECT_EXIT(_exit(static_cast<int>(written_by(before) + written_by(load_writing(4)))),
              testing::ExitedWithCode(7), "");
}

TEST(Loader, RefusesBytesThatAreNotItsObject) {
  const Machine machine = detect_machine("", 1);
  const std::string good = compile_object({writing(1, machine)}, machine);
  for (size_t size = 0; size < good.size(); size += 7) {
    EXPECT_THROW(LoadedObject{good.substr(0, size)}, Error) << size;
  }
  EXPECT_THROW(LoadedObject{std::string(good.size(), 'x')}, Error);

  const Machine foreign = baseline_machine(machine.isa == "neon" ? "avx2" : "neon");
  EXPECT_THAT([&] { LoadedObject{compile_object({writing(1, foreign)}, foreign)}; },
              ThrowsMessage<Error>(HasSubstr("it is for")));
}

TEST(Loader, NamesAFunctionThatIsMissing) {
  const Machine machine = detect_machine("", 1);
  const Formula formula = [](const Expr& x, const Expr&) { return ir::call("nil", x.type(), {x}); };
  EXPECT_THAT([&] { Runnable(elementwise(ir::kFloat32, 1, formula, machine), machine); },
              ThrowsMessage<Error>(HasSubstr("'nil'")));
}

/// Asks for an instruction that the machine lacks, and then compiles again.
bool survives_a_fatal_error() {
  const Machine machine = baseline_machine("avx2");
  const Formula scale = [](const Expr& x, const Expr& y) {
    return math(ir::MathFn::Scale, {x, y});
  };
  try {
    compile_object({elementwise(ir::kFloat32, 8, scale, machine)}, machine);
  } catch (const Error&) {
    return !compile_object({writing(1, machine)}, machine).empty();
  }
  return false;
}

TEST(Compiler, AFatalErrorOfLlvmBecomesAnException) {
  // In a child, because what LLVM was working on is leaked on purpose.
  EXPECT_EXIT(_exit(survives_a_fatal_error() ? 7 : 1), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace einforge::codegen
