#pragma once

// Builds small functions by hand, and runs them.

#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "codegen/host.h"
#include "codegen/native.h"
#include "lower/legalize.h"

namespace einforge::codegen {

/// Runs a test once for each instruction set that the host has.
class OnEachIsa : public testing::TestWithParam<std::string> {
 protected:
  Machine machine = detect_machine(GetParam(), 1);
  int native_lanes = machine.vector_bytes / 4;
};

#define EINFORGE_ON_EACH_ISA(Suite)                                     \
  class Suite : public OnEachIsa {};                                    \
  INSTANTIATE_TEST_SUITE_P(Host, Suite, testing::ValuesIn(host_isas()), \
                           [](const auto& test) { return test.param; })

inline ir::Buffer flat_buffer(ir::Type type) {
  return ir::make_buffer("data", type, {ir::var("size")});
}

inline ir::Expr lanes_from(const ir::Expr& first, int lanes) {
  return ir::ramp(first, ir::index(1), lanes);
}

/// A function that runs `body` for each task.
inline ir::Function for_each_task(std::vector<ir::Buffer> buffers, ir::Exprs scalars,
                                  const std::function<ir::Stmt(const ir::Expr&)>& body,
                                  const Machine& machine) {
  ir::Function function{"kernel", std::move(buffers), std::move(scalars), ir::var("begin"),
                        ir::var("end")};
  const ir::Expr task = ir::var("task");
  function.body = lower::legalize(
      ir::loop(task, function.begin, function.end, ir::LoopKind::Serial, body(task)), machine);
  return function;
}

class Runnable {
 public:
  Runnable(const ir::Function& function, const Machine& machine)
      : object_(compile_object({function}, machine)), entry_(object_.function(function.name)) {}

  int32_t operator()(int64_t tasks, const std::vector<void*>& buffers,
                     const std::vector<int64_t>& scalars = {}) {
    return entry_(buffers.data(), scalars.data(), 0, tasks, fault.data());
  }

  std::array<int64_t, 2> fault{};

 private:
  LoadedObject object_;
  ir::NativeFunction entry_;
};

using Formula = std::function<ir::Expr(const ir::Expr&, const ir::Expr&)>;

/// out[i] = formula(a[i], b[i]), `lanes` at a time. A bool is stored as uint8.
inline ir::Function elementwise(ir::Type type, int lanes, const Formula& formula,
                                const Machine& machine) {
  const ir::Buffer a = flat_buffer(type);
  const ir::Buffer b = flat_buffer(type);
  const ir::Type result = formula(ir::var("a", type), ir::var("b", type)).type();
  const ir::Buffer out = flat_buffer(result.is_bool() ? ir::kUInt8 : result);
  const auto body = [&](const ir::Expr& task) {
    const ir::Expr at = lanes_from(task * lanes, lanes);
    const ir::Expr value = formula(ir::load(a, {at}), ir::load(b, {at}));
    return ir::store(out, {at}, ir::broadcast(ir::cast(out->type, value), lanes));
  };
  return for_each_task({a, b, out}, {}, body, machine);
}

/// Compiles and runs `elementwise` on operands of any length.
template <class Out, class In>
std::vector<Out> evaluate(ir::Type type, int lanes, const Formula& formula, const Machine& machine,
                          std::vector<In> a, std::vector<In> b = {}) {
  const size_t count = a.size();
  const size_t tasks = (count + lanes - 1) / lanes;
  a.resize(tasks * lanes);
  b.resize(tasks * lanes);
  std::vector<Out> out(tasks * lanes);
  Runnable run(elementwise(type, lanes, formula, machine), machine);
  EXPECT_EQ(run(static_cast<int64_t>(tasks), {a.data(), b.data(), out.data()}), 0);
  out.resize(count);
  return out;
}

/// Every ordered pair of `values`, as two columns.
template <class T>
std::pair<std::vector<T>, std::vector<T>> all_pairs(const std::vector<T>& values) {
  std::pair<std::vector<T>, std::vector<T>> columns;
  for (const T a : values) {
    for (const T b : values) {
      columns.first.push_back(a);
      columns.second.push_back(b);
    }
  }
  return columns;
}

}  // namespace einforge::codegen
