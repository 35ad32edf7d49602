#include "interpreter/probe.h"

#include <fmt/ranges.h>

#include <cmath>
#include <deque>
#include <utility>
#include <vector>

#include "graph/probe.h"
#include "interpreter/stage.h"

namespace einforge::interpreter {
namespace {

/// With the fewest digits that tell it from its neighbours, which for 16 bits are float32's.
std::string to_text(ir::Type type, Cell value) {
  if (type.code == ir::TypeCode::Opaque) {
    const std::span bytes(reinterpret_cast<const unsigned char*>(value.where), type.bytes());
    return fmt::format("<{:02x}>", fmt::join(bytes, " "));
  }
  if (type.code == ir::TypeCode::UInt) return fmt::to_string(static_cast<uint64_t>(value.integer));
  if (!type.is_float()) return fmt::to_string(value.integer);
  if (std::isnan(value.real)) return "nan";
  return type.bits == 64 ? fmt::to_string(value.real)
                         : fmt::to_string(static_cast<float>(value.real));
}

/// Goes through a probe's points one at a time, so that nothing is evaluated ahead of its turn.
class Walk {
 public:
  Walk(const graph::Stage& probe, Environment& environment, std::string& text)
      : probe_(probe), text_(text), point_(probe.inner.size()) {
    for (size_t i = 0; i < point_.size(); ++i) {
      environment.variables[probe.inner[i].var] = {&point_[i]};
      tapes_.emplace_back(ir::Exprs{probe.inner[i].begin, probe.inner[i].end}, environment);
    }
    tapes_.emplace_back(ir::Exprs{graph::condition_of_probe(probe)}, environment);
    tapes_.emplace_back(ir::Exprs{graph::value_of_probe(probe)}, environment);
  }

  /// False once there are too many values.
  bool from(size_t axis) {
    const Tape& tape = tapes_[axis];
    tape.run(1);
    const int64_t first = tape.results().front()[0].integer;
    if (axis == point_.size()) return first == 0 || show();
    const int64_t end = tape.results().back()[0].integer;
    for (int64_t position = first; position < end; ++position) {
      point_[axis].integer = position;
      if (!from(axis + 1)) return false;
    }
    return true;
  }

 private:
  bool show() {
    const std::string_view label = graph::label_of_probe(probe_);
    if (++shown_ > kMostPrintedValues) {
      text_ += fmt::format("{} has more than {} values; the rest are left out\n", label,
                           kMostPrintedValues);
      return false;
    }
    tapes_.back().run(1);
    const Cell value = tapes_.back().results()[0][0];
    text_ += fmt::format("{} = {}", label, to_text(graph::value_of_probe(probe_).type(), value));
    for (size_t i = 0; i < point_.size(); ++i) {
      text_ += fmt::format("{}{}={}", i == 0 ? " at " : ", ", probe_.inner[i].var->name,
                           point_[i].integer);
    }
    text_ += '\n';
    return true;
  }

  const graph::Stage& probe_;
  std::string& text_;
  std::vector<Cell> point_;
  std::deque<Tape> tapes_;  ///< The range of each axis, the condition, and the value.
  int shown_ = 0;
};

}  // namespace

void run_probe(const graph::Stage& probe, std::span<const graph::Size> sizes,
               std::span<const int64_t> values,
               const std::unordered_map<ir::Buffer, void*>& tensors, std::string& text) {
  Environment environment;
  std::vector<Cell> cells(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    cells[i].integer = values[i];
    environment.variables[sizes[i].var] = {&cells[i]};
  }
  for (const ir::Expr& load : probe.loads()) {
    const ir::Buffer& buffer = load->buffer;
    Tensor tensor{buffer->name, buffer->type, {}, static_cast<std::byte*>(tensors.at(buffer))};
    for (const ir::Expr& extent : buffer->shape) {
      tensor.shape.push_back(evaluate(extent, environment));
    }
    environment.tensors.try_emplace(buffer, std::move(tensor));
  }
  Walk(probe, environment, text).from(0);
}

}  // namespace einforge::interpreter
