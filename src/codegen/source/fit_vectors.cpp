#include "codegen/source/fit_vectors.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/source/address.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace einforge::codegen::source {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Stmt;
using ir::Type;

/// `count` lanes from `first`, which is a multiple of it.
struct Lanes {
  int first, count;
};

std::vector<int> run_of(Lanes lanes) {
  std::vector<int> picks(lanes.count);
  std::iota(picks.begin(), picks.end(), lanes.first);
  return picks;
}

bool compares_numbers(const Expr& e) { return e->args.size() == 2 && !e[0].type().is_bool(); }

/// All ones where `mask` holds.
Expr as_integers(const Expr& mask, int bits) {
  const Type type{ir::TypeCode::Int, static_cast<uint16_t>(bits)};
  return ir::select(mask, ir::constant(type, -1), ir::constant(type, 0));
}

Expr is_negative(const Expr& e) { return ir::lt(e, ir::constant(e.type(), 0)); }

Expr shuffle_defined(Exprs sources, std::vector<int> picks) {
  const int lanes = sources[0].type().lanes;
  for (int i = 0; i < std::ssize(picks); ++i) {
    if (picks[i] < 0) picks[i] = i % lanes;
  }
  return picks == run_of({0, lanes}) ? sources[0]
                                     : ir::shuffle(std::move(sources), std::move(picks));
}

class Fitter {
 public:
  explicit Fitter(int vector_bytes) : vector_bits_(vector_bytes * 8) {}

  Stmt rewrite(const Stmt& stmt) {
    if (const auto* write = ir::as<ir::Store>(stmt)) return store(*write);
    if (const auto* hint = ir::as<ir::Prefetch>(stmt)) {
      if (hint->buffer->scope == ir::Scope::Register) return nullptr;
      return ir::prefetch(hint->buffer, {scalar(hint->indices[0])});
    }
    if (const auto* allocation = ir::as<ir::Allocate>(stmt)) {
      return ir::allocate(registers(allocation->buffer), rewrite(allocation->body));
    }
    if (!stmt) return stmt;
    return ir::map_parts(
        stmt, [&](const Expr& e) { return scalar(e); },
        [&](const Stmt& child) { return rewrite(child); });
  }

 private:
  /// How many of the lanes of `type` one register holds.
  [[nodiscard]] int fitting(Type type) const {
    return is_record(type) ? 1 : std::min<int>(type.lanes, vector_bits_ / type.bits);
  }

  /// The same storage, as more and narrower vectors.
  const Buffer& registers(const Buffer& buffer) {
    Buffer& made = registers_[buffer];
    if (!made) {
      const Type type = buffer->type;
      ensure(!type.is_bool() || !type.is_vector(), "no register holds a mask");
      made = ir::make_buffer(buffer->name, type.with_lanes(fitting(type)),
                             {ir::element_count(buffer) * (type.lanes / fitting(type))},
                             buffer->scope);
    }
    return made;
  }

  Expr register_index(const Buffer& buffer, const Expr& index, Lanes lanes) {
    ensure(!index.type().is_vector(), "registers are promoted");
    return (scalar(index) * (buffer->type.lanes / lanes.count)) + (lanes.first / lanes.count);
  }

  Expr scalar(const Expr& e) { return part(e, {0, 1}); }

  /// Some lanes of `e`, no more than fit. A bool vector comes with lanes of `bits`.
  Expr part(const Expr& e, Lanes lanes, int bits = 0) {
    if (e->args.empty()) return e;
    const bool is_mask = e.type().is_bool() && e.type().is_vector();
    Expr& known = done_[{e.get(), lanes.first, lanes.count, is_mask && lanes.count > 1 ? bits : 0}];
    if (!known) {
      kept_.push_back(e);
      known = is_mask ? mask_part(e, lanes, bits) : value_part(e, lanes);
    }
    return known;
  }

  Expr mask_part(const Expr& e, Lanes lanes, int bits) {
    if (e.op() == Op::Broadcast) return ir::broadcast(scalar(e[0]), lanes.count);
    if (e.op() == Op::Shuffle) {
      if (lanes.count == 1) return picked_lane(e, lanes.first);
      Exprs sources;
      for (const Expr& source : e->args) sources.push_back(as_integers(source, bits));
      return is_negative(part(ir::shuffle(std::move(sources), e->picks), lanes));
    }
    if (e.op() == Op::Select || e.op() == Op::Guard) {
      const Expr on = ir::broadcast(e[0], e.type().lanes);
      return part(
          ir::logical_or(ir::logical_and(on, e[1]), ir::logical_and(ir::logical_not(on), e[2])),
          lanes, bits);
    }
    if (compares_numbers(e) && e[0].type().bits != bits && lanes.count > 1) {
      const Type wanted{ir::TypeCode::Int, static_cast<uint16_t>(bits)};
      return is_negative(part(ir::cast(wanted, as_integers(e, e[0].type().bits)), lanes));
    }
    Exprs args;
    for (const Expr& arg : e->args) args.push_back(part(arg, lanes, bits));
    if (!std::ranges::all_of(args, [](const Expr& arg) { return arg.op() == Op::Broadcast; })) {
      return ir::with_args(e, std::move(args));
    }
    for (Expr& arg : args) arg = Expr(arg[0]);
    return ir::broadcast(ir::with_args(e, std::move(args)), lanes.count);
  }

  Expr picked_lane(const Expr& shuffle, int lane) {
    const int pick = std::max(shuffle->picks[lane], 0);
    const int lanes = shuffle[0].type().lanes;
    return part(shuffle[pick / lanes], {pick % lanes, 1});
  }

  Expr value_part(const Expr& e, Lanes lanes) {
    if (e.op() == Op::Broadcast) return ir::broadcast(scalar(e[0]), lanes.count);
    if (e.op() == Op::Ramp) {
      const Expr stride = scalar(e[1]);
      return ir::ramp(scalar(e[0]) + (stride * lanes.first), stride, lanes.count);
    }
    if (e.op() == Op::Shuffle) return shuffle_part(e, lanes);
    if (e.op() == Op::Cast) {
      if (const Expr simpler = simpler_cast(e)) return part(simpler, lanes);
    }
    const bool is_in_memory = e->buffer && e->buffer->scope != ir::Scope::Register;
    const int natural = is_in_memory ? access_lanes(e.type(), address_of(e)) : natural_lanes(e);
    if (lanes.count > natural) {
      const int half = lanes.count / 2;
      return ir::shuffle({part(e, {lanes.first, half}), part(e, {lanes.first + half, half})},
                         run_of({0, lanes.count}));
    }
    if (is_in_memory) return load_part(e, lanes);
    if (lanes.count < natural) {
      const int offset = lanes.first % natural;
      return ir::shuffle({part(e, {lanes.first - offset, natural})}, run_of({offset, lanes.count}));
    }
    if (e->buffer) {
      ensure(e.op() == Op::Load, "a register is read without a mask");
      return ir::load(registers(e->buffer), {register_index(e->buffer, e[0], lanes)});
    }
    Exprs args;
    for (const Expr& arg : e->args) {
      args.push_back(arg.type().is_vector() ? part(arg, lanes, e.type().bits) : scalar(arg));
    }
    return ir::with_args(e, std::move(args));
  }

  /// The same conversion in steps that have instructions, or null if it is one already.
  static Expr simpler_cast(const Expr& e) {
    const Type to = e.type();
    const Type from = e[0].type();
    if (!to.is_vector()) return {};
    if (from.is_bool()) return ir::select(e[0], ir::constant(to, 1), ir::constant(to, 0));
    const Type whole = to.is_float() ? from : to;
    if (to.is_float() == from.is_float() || whole.bits >= 32) return {};
    return ir::cast(to, ir::cast(ir::kInt32, e[0]));
  }

  [[nodiscard]] int natural_lanes(const Expr& e) const {
    int lanes = fitting(e.type());
    for (const Expr& arg : e->args) {
      if (arg.type().is_vector() && !arg.type().is_bool()) {
        lanes = std::min(lanes, fitting(arg.type()));
      }
    }
    return lanes;
  }

  Expr shuffle_part(const Expr& e, Lanes lanes) {
    if (e.type().is_bool()) return picked_lane(e, 0);
    const int source_lanes = e[0].type().lanes;
    const int width = fitting(e[0].type());
    Exprs sources;
    std::vector<int> picks;
    for (int lane = lanes.first; lane < lanes.first + lanes.count; ++lane) {
      const int pick = e->picks[lane];
      picks.push_back(pick);
      if (pick < 0) continue;
      const Expr source =
          part(e[pick / source_lanes], {pick % source_lanes / width * width, width});
      const auto position = std::ranges::find(sources, source) - sources.begin();
      if (position == std::ssize(sources)) sources.push_back(source);
      picks.back() = (static_cast<int>(position) * width) + (pick % width);
    }
    if (sources.empty()) sources.push_back(part(e[0], {0, width}));

    // Two sources at a time, each pair blended into the lanes so far.
    Expr result;
    for (int i = 0; i < std::ssize(sources); i += 2) {
      std::vector<int> own = picks;
      std::vector<int> blend = run_of({0, lanes.count});
      for (int lane = 0; lane < lanes.count; ++lane) {
        const bool is_here = picks[lane] >= i * width && picks[lane] < (i + 2) * width;
        own[lane] = is_here ? picks[lane] - (i * width) : -1;
        if (is_here) blend[lane] += lanes.count;
      }
      Exprs pair{sources[i]};
      if (i + 1 < std::ssize(sources)) pair.push_back(sources[i + 1]);
      const Expr picked = shuffle_defined(std::move(pair), std::move(own));
      result = result ? ir::shuffle({result, picked}, std::move(blend)) : picked;
    }
    return result;
  }

  static Address address_of(const Expr& load) {
    return Address::of(load[0], load.op() == Op::MaskedLoad ? load[1] : Expr());
  }

  [[nodiscard]] int access_lanes(Type type, const Address& address) const {
    return std::min(fitting(type), fitting(address.offsets ? address.offsets.type() : type));
  }

  Expr index_part(const Address& address, Lanes lanes) {
    Expr base = scalar(address.base);
    if (address.offsets) return base + ir::cast(ir::kIndex, part(address.offsets, lanes));
    if (!address.stride) return base;
    const Expr stride = scalar(address.stride);
    return ir::ramp(base + (stride * lanes.first), stride, lanes.count);
  }

  Expr mask_for(const Expr& mask, Lanes lanes, Type type) {
    return mask.type().is_vector() ? part(mask, lanes, type.bits) : scalar(mask);
  }

  /// The lanes that are on, if that is known before the run.
  std::optional<std::vector<int>> active_lanes(const Expr& mask, Lanes lanes) {
    if (mask->has_load) return std::nullopt;
    std::vector<int> active;
    for (const int lane : run_of(lanes)) {
      const auto is_on = ir::as_int(part(mask, {lane, 1}));
      if (!is_on) return std::nullopt;
      if (*is_on != 0) active.push_back(lane);
    }
    return active;
  }

  Expr load_part(const Expr& e, Lanes lanes) {
    const Expr mask = e.op() == Op::Load ? ir::boolean(true) : mask_for(e[1], lanes, e.type());
    // Tails of strided loads have masks that leave one lane or none, and masked loads are slow.
    const auto active = mask.type().is_vector() ? active_lanes(e[1], lanes) : std::nullopt;
    if (active && active->size() <= 1) {
      Expr zero = ir::constant(e.type().with_lanes(lanes.count), 0);
      if (active->empty()) return zero;
      const Expr only = ir::load(e->buffer, {index_part(address_of(e), {active->front(), 1})});
      return ir::select(mask, only, zero);
    }
    const Expr index = index_part(address_of(e), lanes);
    if (!mask.type().is_vector() && index.op() == Op::Broadcast) {
      return ir::broadcast(ir::masked_load(e->buffer, index[0], mask), lanes.count);
    }
    if (!mask.type().is_vector() && index.op() == Op::Ramp && ir::is_const(index[1], -1)) {
      const Expr forward = ir::ramp(index[0] - (lanes.count - 1), ir::index(1), lanes.count);
      std::vector<int> picks = run_of({0, lanes.count});
      std::ranges::reverse(picks);
      return ir::shuffle({ir::masked_load(e->buffer, forward, mask)}, std::move(picks));
    }
    return ir::masked_load(e->buffer, index, mask);
  }

  Stmt store(const ir::Store& write) {
    const Expr& index = write.indices.at(0);
    const bool is_register = write.buffer->scope == ir::Scope::Register;
    const Buffer buffer = is_register ? registers(write.buffer) : write.buffer;
    const Expr value = ir::broadcast(write.value, write.buffer->type.lanes * index.type().lanes);
    const Address address = Address::of(index, write.mask);
    const int count = access_lanes(value.type(), address);
    ensure(!is_register || !write.mask, "a register is written without a mask");

    std::vector<ir::Store> parts;
    for (Lanes lanes{0, count}; lanes.first < value.type().lanes; lanes.first += count) {
      Expr mask = write.mask ? mask_for(write.mask, lanes, value.type()) : Expr();
      if (mask && mask.op() == Op::Broadcast) mask = Expr(mask[0]);
      if (mask && ir::is_const(mask, 0)) continue;
      const Expr place =
          is_register ? register_index(write.buffer, index, lanes) : index_part(address, lanes);
      parts.push_back({buffer, {place}, part(value, lanes), mask});
    }
    return store_at_once(std::move(parts));
  }

  static bool reads_elsewhere(const ir::Store& write) {
    bool found = false;
    ir::visit({write.value}, [&](const Expr& e) {
      found |= e->buffer == write.buffer && e[0] != write.indices[0];
      return e->has_load && !found;
    });
    return found;
  }

  /// A part may read what an earlier part overwrites. Then all are computed first.
  static Stmt store_at_once(std::vector<ir::Store> parts) {
    ir::Stmts stores;
    Buffer held;
    if (parts.size() > 1 && std::ranges::any_of(parts, reads_elsewhere)) {
      held = ir::make_buffer("held", parts[0].value.type(), {ir::index(std::ssize(parts))},
                             ir::Scope::Register);
      for (int i = 0; i < std::ssize(parts); ++i) {
        stores.push_back(ir::store(held, {ir::index(i)}, parts[i].value));
        parts[i].value = ir::load(held, {ir::index(i)});
      }
    }
    for (const ir::Store& part : parts) {
      const bool is_uniform = part.mask && !part.mask.type().is_vector();
      const Stmt write =
          ir::store(part.buffer, part.indices, part.value, is_uniform ? Expr() : part.mask);
      stores.push_back(is_uniform ? ir::branch(part.mask, write) : write);
    }
    return held ? ir::allocate(held, ir::seq(stores)) : ir::seq(stores);
  }

  int vector_bits_;
  std::map<std::tuple<const ir::ExprNode*, int, int, int>, Expr> done_;
  Exprs kept_;  ///< So that no address in `done_` is used again.
  std::unordered_map<Buffer, Buffer> registers_;
};

}  // namespace

Stmt fit_vectors(const Stmt& body, int vector_bytes) { return Fitter(vector_bytes).rewrite(body); }

int mask_bits(const Expr& mask) {
  if (mask.op() == Op::Broadcast) return 0;
  if (compares_numbers(mask)) return mask[0].type().bits;
  for (const Expr& arg : mask->args) {
    if (const int bits = mask_bits(arg)) return bits;
  }
  return 0;
}

}  // namespace einforge::codegen::source
