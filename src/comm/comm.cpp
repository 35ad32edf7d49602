#include "einforge/comm.h"

#include <array>
#include <cmath>
#include <optional>

#include "comm/refuse.h"
#include "comm/transport.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::comm {
namespace {

using runtime::shape_of;

[[noreturn]] void refuse_together(World& world, std::string_view reason) {
  world.agree(Note::refusal(reason));
  internal_error("no rank agrees with a refusal");
}

struct Collective {
  World& world;
  Note note;
  Staging staging;
  const DLTensor& x;
  void* from = staging.input("x", x, shape_of(x));

  [[nodiscard]] Transfer into(void* to) {
    return {world, note, staging, from, to, runtime::element_count(x)};
  }

  [[nodiscard]] bool fits_board() const {
    return world.board() != nullptr && !note.is_on_cuda && runtime::element_count(x) > 0;
  }

  Run transfer(void* to) {
    if (note.is_on_cuda) return over_nccl(into(to));
    const bool is_allreduce = note.call == Call::Allreduce || note.call == Call::AllreduceRmsNorm;
    return is_allreduce && fits_board() ? over_board(into(to)) : over_mpi(into(to));
  }

  void require_numbers(bool floats) const {
    const std::optional<ir::Type> type = ir::type_named(runtime::dtype_name(x.dtype));
    if (!type || x.dtype.code == runtime::kDLPackBool.code || (floats && !type->is_float()))
      fail("'x': expected {}, got {}", floats ? "floats" : "integers or floats",
           runtime::describe(x));
  }

  [[nodiscard]] std::vector<int64_t> shape_with_rows() const {
    if (x.ndim == 0) fail("'x': expected at least one dimension, got {}", runtime::describe(x));
    return {x.shape, x.shape + x.ndim};
  }
};

/// `prepare` checks and allocates. Whatever it throws, all ranks do.
template <class Prepare>
std::vector<Tensor> collect(Call call, const DLTensor& x, const Outputs& out,
                            const Prepare& prepare) {
  World& world = World::get();
  const auto turn = world.take_turn();
  std::optional<Collective> collective;
  Run run;
  try {
    collective.emplace(
        Collective{world, {call}, Staging(x, out, call == Call::AllreduceRmsNorm ? 2 : 1), x});
    collective->note.describe(x);
    run = prepare(*collective);
  } catch (const std::exception& problem) {
    refuse_together(world, fmt::format("{}: {}", name_of(call), problem.what()));
  }
  run();
  return collective->staging.finish();
}

Tensor only(std::vector<Tensor> results) { return std::move(results.front()); }

}  // namespace

int rank() { return World::get().rank(); }

int size() { return World::get().size(); }

Tensor allreduce(const DLTensor& x, std::string_view op, const Outputs& out) {
  return only(collect(Call::Allreduce, x, out, [&](Collective& c) {
    c.note.op = op_named(op);
    c.require_numbers(false);
    return c.transfer(c.staging.output(shape_of(x), true));
  }));
}

Tensor allgather(const DLTensor& x, const Outputs& out) {
  return only(collect(Call::Allgather, x, out, [&](Collective& c) {
    std::vector<int64_t> shape = x.ndim == 0 ? std::vector<int64_t>{1} : c.shape_with_rows();
    shape[0] *= c.world.size();
    return c.transfer(c.staging.output(shape, false));
  }));
}

Tensor reduce_scatter(const DLTensor& x, std::string_view op, const Outputs& out) {
  return only(collect(Call::ReduceScatter, x, out, [&](Collective& c) {
    c.note.op = op_named(op);
    c.require_numbers(false);
    std::vector<int64_t> shape = c.shape_with_rows();
    if (shape[0] % c.world.size() != 0) {
      fail("'x': expected a first dimension that {} ranks can share, got {}", c.world.size(),
           runtime::describe(x));
    }
    shape[0] /= c.world.size();
    return c.transfer(c.staging.output(shape, false));
  }));
}

Tensor broadcast(const DLTensor& x, int64_t root, const Outputs& out) {
  return only(collect(Call::Broadcast, x, out, [&](Collective& c) {
    if (root < 0 || root >= c.world.size())
      fail("'root': expected a rank from 0 to {}, got {}", c.world.size() - 1, root);
    c.note.setting = static_cast<double>(root);
    return c.transfer(c.staging.output(shape_of(x), true));
  }));
}

std::vector<Tensor> allreduce_rms_norm(const DLTensor& x, const DLTensor& residual,
                                       const DLTensor& weight, double eps, const Outputs& out) {
  return collect(Call::AllreduceRmsNorm, x, out, [&](Collective& c) -> Run {
    if (!(eps >= 0) || std::isinf(eps)) fail("'eps': expected a number, 0 or more, got {}", eps);
    c.note.setting = std::abs(eps);
    c.require_numbers(true);
    const int64_t width = c.shape_with_rows().back();
    const int64_t count = runtime::element_count(x);
    const Norm::Rows rows{.residual = c.staging.input("residual", residual, shape_of(x)),
                          .weight = c.staging.input("weight", weight, {&width, 1}),
                          .y = c.staging.output(shape_of(x), true),
                          .h = c.staging.output(shape_of(x), true),
                          .count = count == 0 ? 0 : count / width};
    if (count == 0) return c.transfer(nullptr);
    const Elements elements = c.staging.elements();
    if (c.fits_board() && elements.bytes(width) <= Board::kSlotBytes)
      return over_board(c.into(nullptr), width, rows);
    void* sums = c.staging.scratch(count);
    return [=, sum = c.transfer(sums),
            norm = Norm(elements, c.staging.home().backend, 1, width, eps)] {
      sum();
      norm(std::array{sums}, rows);
    };
  });
}

void refuse(std::string_view reason) {
  World& world = World::get();
  const auto turn = world.take_turn();
  refuse_together(world, reason);
}

}  // namespace einforge::comm
