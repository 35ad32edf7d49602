#include "plan/plan.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "plan/rewrite.h"

namespace einforge::plan {

using nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(Binding, {{Binding::Serial, "serial"},
                                       {Binding::Thread, "thread"},
                                       {Binding::Block, "block"},
                                       {Binding::Warp, "warp"},
                                       {Binding::Lane, "lane"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SplitReduction, stage, block)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OnlineSoftmax, stage, block)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UseDot, stage, instruction, swap_factors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DetachResults, stage, last_axis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pack, stage, operand, panel_axis, panel_width)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Winograd, stage, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Tile, axis, size, joined)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RegisterTile, vector_axis, lanes, vectors, rows,
                                                unrolled_inner, prefetch_bytes, streams, steps,
                                                instruction, prefetches_block, prefetches_results)

// Nests and levels hold each other.
void to_json(json& out, const Nest& nest);
void from_json(const json& in, Nest& nest);
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Level, tiles, binding, attached, buffers)

void to_json(json& out, const Nest& nest) {
  out = {{"stage", nest.stage},
         {"levels", nest.levels},
         {"order", nest.order},
         {"registers", nest.registers}};
  if (!nest.follows.empty()) out["follows"] = nest.follows;
  if (nest.recomputes) out["recomputes"] = true;
}

void from_json(const json& in, Nest& nest) {
  in.at("stage").get_to(nest.stage);
  in.at("levels").get_to(nest.levels);
  in.at("order").get_to(nest.order);
  in.at("registers").get_to(nest.registers);
  nest.follows = in.value("follows", nest.follows);
  nest.recomputes = in.value("recomputes", false);
}

namespace {

constexpr int kFormatVersion = 1;
constexpr int kMaxJsonDepth = 64;

/// Follows the alternatives of Rewrite.
constexpr auto kRewriteNames = std::to_array(
    {"split_reduction", "online_softmax", "use_dot", "detach_results", "pack", "winograd"});
static_assert(kRewriteNames.size() == std::variant_size_v<Rewrite>);

template <size_t Alternative = 0>
Rewrite read_rewrite(const json& in) {
  if constexpr (Alternative == kRewriteNames.size()) {
    throw PlanError(fmt::format("there is no rewrite {}", in.at("rewrite").dump()));
  } else {
    if (in.at("rewrite") != kRewriteNames[Alternative]) return read_rewrite<Alternative + 1>(in);
    return in.get<std::variant_alternative_t<Alternative, Rewrite>>();
  }
}

}  // namespace

std::string_view name_of(const Rewrite& rewrite) { return kRewriteNames.at(rewrite.index()); }

std::string to_json(const Plan& plan) {
  json rewrites = json::array();
  for (const Rewrite& rewrite : plan.rewrites) {
    rewrites.push_back(std::visit([](const auto& step) { return json(step); }, rewrite));
    rewrites.back()["rewrite"] = kRewriteNames.at(rewrite.index());
  }
  return json{{"version", kFormatVersion},
              {"rewrites", rewrites},
              {"prepare", plan.prepare},
              {"run", plan.run},
              {"warp_size", plan.warp_size}}
      .dump();
}

Plan plan_from_json(const std::string& text) {
  try {
    const json in = json::parse(text, [](int depth, json::parse_event_t, const json& value) {
      require(depth < kMaxJsonDepth, "it nests deeper than {} levels", kMaxJsonDepth);
      if (value.is_number_float()) {
        const auto number = value.get<double>();
        require(number == std::trunc(number) && std::abs(number) < 1e9,
                "{} is not a whole number that a plan may hold", number);
      }
      return true;
    });
    require(in.at("version") == kFormatVersion, "its format version is {}, not {}",
            in.at("version").dump(), kFormatVersion);
    Plan plan;
    for (const json& rewrite : in.at("rewrites")) plan.rewrites.push_back(read_rewrite(rewrite));
    in.at("prepare").get_to(plan.prepare);
    in.at("run").get_to(plan.run);
    plan.warp_size = in.value("warp_size", 0);
    return plan;
  } catch (const json::exception& error) {
    throw PlanError(fmt::format("it is not a plan: {}", error.what()));
  }
}

}  // namespace einforge::plan
