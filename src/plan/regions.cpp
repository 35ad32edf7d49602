#include "plan/regions.h"

#include <algorithm>

#include "graph/analysis.h"
#include "ir/traverse.h"
#include "plan/access.h"
#include "plan/rewrite.h"

namespace einforge::plan {
namespace {

using arith::Range;
using graph::Stage;
using ir::Expr;

/// The dimension of the outputs that Stage::axes[axis] runs along.
size_t dimension_of(const Stage& stage, size_t axis) {
  const bool is_past_scan =
      stage.kind == graph::StageKind::Scan && axis >= static_cast<size_t>(stage.scan_dim);
  return is_past_scan ? axis + 1 : axis;
}

Region whole_region(const Stage& stage) {
  Region region;
  for (const Expr& extent : stage.outputs[0]->shape)
    region.push_back(Range::from(ir::index(0), extent));
  return region;
}

class RegionFinder {
 public:
  RegionFinder(const Placement& placement, const Nest& owner, const arith::Box& box,
               arith::Simplifier& facts)
      : placement_(placement), owner_(owner), owner_box_(box), facts_(facts) {}

  Regions find(size_t level) {
    note_attached(owner_, level);
    visit(owner_, level, owner_box_);
    return std::move(regions_);
  }

 private:
  void note_attached(const Nest& nest, size_t from_level) {
    for (size_t level = from_level; level < nest.levels.size(); ++level) {
      for (const Nest& attached : nest.levels[level].attached) {
        const Stage& stage = placement_.of(attached);
        for (const ir::Buffer& output : stage.outputs) producers_.emplace(output, &stage);
        note_attached(attached, 0);
      }
    }
  }

  /// Goes against the order of execution, so that all readers of a stage come before it.
  void visit(const Nest& nest, size_t from_level, const arith::Box& box) {
    add_needs(placement_.of(nest), box);
    for (size_t level = nest.levels.size(); level-- > from_level;) {
      const std::vector<Nest>& attached = nest.levels[level].attached;
      for (size_t i = attached.size(); i-- > 0;) {
        const Stage& stage = placement_.of(attached[i]);
        const bool is_read = regions_.contains(&stage);
        Region& region = regions_[&stage];
        if (is_read) {
          settle(stage, region);
        } else {
          region = follow(stage, attached[i].follows);
        }
        visit(attached[i], 0, box_of(stage, region));
      }
    }
  }

  void add_needs(const Stage& reader, const arith::Box& spatial) {
    const arith::Box box = placement_.ranges_in(reader, spatial);
    for (const Expr& load : reader.loads()) {
      const auto producer = producers_.find(load->buffer);
      if (producer == producers_.end()) continue;
      Region& region = regions_[producer->second];
      for (size_t d = 0; d < load->args.size(); ++d) {
        // What a subscript loads, or takes from the reduction, is not computed yet.
        const bool is_data = load[d]->has_load || ir::contains_any(load[d], reader.reducer.state);
        auto [first, last] = is_data ? Range() : arith::range_of(load[d], box);
        if (!first) first = ir::index(0);
        if (!last) last = load->buffer->shape[d] - 1;
        if (d == region.size()) region.push_back({first, last});
        region[d] = {facts_(ir::min(region[d].first, first)),
                     facts_(ir::max(region[d].last, last))};
      }
    }
  }

  /// Turns what the readers need into what the stage computes.
  void settle(const Stage& stage, Region& region) {
    const ir::Exprs& shape = stage.outputs[0]->shape;
    if (stage.kind == graph::StageKind::Scan) {
      region[stage.scan_dim] = Range::from(ir::index(0), shape[stage.scan_dim]);
    }
    if (placement_.escaping.contains(&stage)) return partition(stage, region);
    for (size_t axis = 0; axis < stage.axes.size(); ++axis) {
      // Vectors must not straddle panels.
      const int64_t width = panel_width(stage, stage.axes[axis].var);
      Expr& first = region[dimension_of(stage, axis)].first;
      first = facts_(ir::floor_div(first, width) * width);
    }
    for (size_t d = 0; d < region.size(); ++d) region[d] = clip(region[d], shape[d]);
  }

  Range clip(const Range& range, const Expr& extent) {
    const int64_t most = facts_.upper_bound(range.extent());
    const auto is_the_owners = [&](const graph::Axis& axis) {
      const Range& own = owner_box_.at(axis.var);
      return axis.end == extent && own.first == range.first && own.last == range.last;
    };
    if (most == 1 && std::ranges::any_of(placement_.of(owner_).axes, is_the_owners)) return range;
    Range inside{facts_(ir::max(range.first, ir::index(0))),
                 facts_(ir::min(range.last, extent - 1))};
    const Expr count = facts_(inside.extent());
    if (most >= kMaxTileSize || facts_.upper_bound(count) <= most) return inside;
    // Clipping hides how short the range is, so say it again.
    return {inside.first, arith::simplify(inside.first + ir::min(count, ir::index(most)) - 1)};
  }

  /// The region of a stage that nothing in the group reads.
  [[nodiscard]] Region follow(const Stage& stage, const std::vector<int>& axes) const {
    Region region = whole_region(stage);
    for (size_t i = 0; i < axes.size(); ++i) {
      const Expr& var = placement_.of(owner_).axes[owner_.levels[0].tiles[i].axis].var;
      region[dimension_of(stage, axes[i])] = owner_box_.at(var);
    }
    return region;
  }

  /// An escaping stage is stored whole, so its regions must cover it with no overlap.
  void partition(const Stage& stage, Region& region) {
    const ir::Exprs& shape = stage.outputs[0]->shape;
    const std::vector<graph::Axis> axes = placement_.of(owner_).all_axes();
    Region exact = whole_region(stage);
    std::vector<bool> taken(shape.size());
    for (const Tile& tile : owner_.levels[0].tiles) {
      const graph::Axis& axis = axes[tile.axis];
      const Range& range = owner_box_.at(axis.var);
      size_t d = 0;
      while (d < shape.size() &&
             (taken[d] || shape[d] != axis.end || region[d].first != facts_(range.first) ||
              region[d].last != facts_(range.last))) {
        ++d;
      }
      require(d < shape.size() && tile.axis < std::ssize(placement_.of(owner_).axes),
              "the tiles of '{}' do not partition '{}'", owner_.stage, stage.name());
      taken[d] = true;
      exact[d] = region[d];
    }
    region = std::move(exact);
  }

  const Placement& placement_;
  const Nest& owner_;
  const arith::Box& owner_box_;
  arith::Simplifier& facts_;
  std::unordered_map<ir::Buffer, const Stage*> producers_;
  Regions regions_;
};

}  // namespace

Regions infer_regions(const Placement& placement, const Nest& nest, size_t level,
                      const arith::Box& box, arith::Simplifier& facts) {
  return RegionFinder(placement, nest, box, facts).find(level);
}

arith::Box box_of(const Stage& stage, const Region& region) {
  arith::Box box;
  for (size_t axis = 0; axis < stage.axes.size(); ++axis) {
    box.emplace(stage.axes[axis].var, region[dimension_of(stage, axis)]);
  }
  return box;
}

Expr capacity_of(const Range& range, const Expr& whole, arith::Simplifier& facts) {
  // Up to here a fixed capacity is better than a tight one, because its strides are constants.
  constexpr int64_t kSmall = 4096;
  const int64_t most = std::max<int64_t>(facts.upper_bound(range.extent()), 0);
  if (most >= kMaxTileSize) return whole;
  return most <= kSmall && !ir::as_int(whole) ? ir::index(most) : ir::min(whole, ir::index(most));
}

}  // namespace einforge::plan
