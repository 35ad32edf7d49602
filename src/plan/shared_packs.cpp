#include "plan/shared_packs.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "ir/traverse.h"
#include "plan/fusion.h"

namespace einforge::plan {
namespace {

using graph::Stage;
using Packs = std::unordered_set<const Stage*>;

// A shared pack has a launch of its own, and its panels cross from one core's cache to another's.
constexpr double kLeastRepeats = 4;
constexpr double kLeastCyclesSaved = 1e5;

bool fits_shared_cache(const Target& target, const Stage& pack) {
  const ir::Buffer& panels = pack.outputs[0];
  const auto count = ir::as_int(ir::element_count(panels));
  return count && *count <= target.machine.l3_bytes / 2 / panels->type.bytes();
}

/// How many tiles of `sizes` points would each pack the same part of what `load` reads.
double repeats_of(const GroupModel::Member& reader, const std::vector<double>& sizes,
                  const ir::Expr& load) {
  double repeats = 1;
  for (size_t i = 0; i < reader.samples.size(); ++i) {
    if (!ir::contains(load, reader.tiled->stage->axes[i].var))
      repeats *= std::ceil(static_cast<double>(reader.samples[i]) / sizes[i]);
  }
  return repeats;
}

/// Shares all that can be, and sees which of them small tiles then read many times over.
Packs worth_sharing(const Target& target, std::vector<TiledStage> stages) {
  std::unordered_map<ir::Buffer, const TiledStage*> packs;
  for (TiledStage& tiled : stages) {
    if (tiled.panel_reader == nullptr || target.prepared.contains(tiled.stage->outputs[0]) ||
        !fits_shared_cache(target, *tiled.stage)) {
      continue;
    }
    tiled.share_pack();
    packs.emplace(tiled.stage->outputs[0], &tiled);
  }
  if (packs.empty()) return {};

  // Each decision is offered once, so the trial leaves all to the model.
  Decisions by_the_model;
  const Target closed{target.graph, target.machine, target.prepared,
                      by_the_model, target.fuses,   target.constant_bytes};
  Packs found;
  for (const GroupModel& group : form_groups(closed, stages)) {
    // A product by itself, or with its epilogue, can have tiles as large as it likes.
    if (group.members().size() <= 2) continue;
    const std::vector<std::vector<double>> sizes = group.sizes();
    for (size_t m = 0; m < sizes.size(); ++m) {
      const GroupModel::Member& reader = group.members()[m];
      for (const ir::Expr& load : reader.tiled->stage->loads()) {
        const auto pack = packs.find(load->buffer);
        if (pack == packs.end() || reader.sweep >= 0) continue;
        const double repeats = repeats_of(reader, sizes[m], load);
        if (repeats >= kLeastRepeats &&
            (repeats - 1) * pack->second->choice.cycles >= kLeastCyclesSaved) {
          found.insert(pack->second->stage);
        }
      }
    }
  }
  return found;
}

}  // namespace

void share_packs(const Target& target, std::vector<TiledStage>& stages) {
  const Packs worth = worth_sharing(target, stages);
  for (TiledStage& tiled : stages) {
    if (tiled.panel_reader != nullptr &&
        target.decisions.pick_flag(tiled.stage->name(), "shared", worth.contains(tiled.stage))) {
      tiled.share_pack();
    }
  }
}

}  // namespace einforge::plan
