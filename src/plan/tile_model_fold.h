#pragma once

#include <vector>

#include "plan/tile_model.h"

namespace einforge::plan {

/// What the model takes as given, and only the tuner changes.
struct Premises {
  bool halves_lanes = false;
  bool copies = true;
  bool always_packs_rows = false;
};

/// A register tile that fits, by its layout, sizes and unrolling.
struct Alternative {
  Option option;
  TileChoice choice;
};

/// All that the model considers, the cheapest first.
std::vector<Alternative> fold_tiles(const Target& target, const graph::Stage& stage,
                                    Premises premises);

}  // namespace einforge::plan
