// Attention, with FlashAttention's parameters.
//
// A mask is the range of a reduction, so that tiles outside it are skipped, and what lies there
// reaches no result.

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "ops/definitions/caches.h"
#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"
#include "support/integer.h"

namespace einforge::ops {
namespace {

/// Up to this many queries in a sequence, it is the keys that are shared out among threads.
constexpr int64_t kFewQueries = 8;

/// Says what {sharing} is, and refuses what no form of attention takes.
void let_heads(Definition& d, const Given& keys) {
  const Given& q = d.floats("q");
  const int64_t heads = q.fixed(-2);
  const int64_t groups = keys.fixed(-2);
  if (groups == 0 || heads == 0 || heads % groups != 0)
    fail("the {} heads of '{}' do not divide the {} of 'q'", groups, keys.name(), heads);
  if (q.fixed(-1) == 0) fail("'q': its heads have no features");
  if (d.offers("dropout_p") && d.real("dropout_p") != 0) fail("'dropout_p': only 0 is supported");
  d.let("sharing", heads / groups);
}

/// The keys that a query at `position` sees, of `length`.
std::pair<std::string, std::string> visible(const Definition& d, const std::string& position,
                                            const std::string& length) {
  std::vector<int64_t> window =
      d.offers("window_size") ? d.integers("window_size", 2, -1) : std::vector<int64_t>{-1, -1};
  if (d.flag("causal")) window[1] = 0;
  std::string begin = window[0] < 0 ? "0" : spell("max({} - {}, 0)", {position, window[0]});
  if (d.offers("cache_leftpad")) begin = spell("max({}, cache_leftpad[B].cast(`int32`))", {begin});
  return {begin,
          window[1] < 0 ? length : spell("min({} + {}, {})", {position, window[1] + 1, length})};
}

/// For each point {P}: top, the largest score; mass, the sum of weights against it; and
/// mixed[{P}E], the weighted values. {distance} is from a query to the key J, and {alibi} is a
/// head's subscripts.
void write_scores(Definition& d) {
  const Given& q = d.tensor("q");
  const double scale = d.has("softmax_scale") ? d.real("softmax_scale")
                                              : 1 / std::sqrt(static_cast<double>(q.fixed(-1)));
  const double cap = d.offers("softcap") ? d.real("softcap") : 0;
  if (!std::isfinite(scale)) fail("'softmax_scale': expected a finite number, got {}", scale);
  if (!(cap >= 0) || std::isinf(cap))
    fail("'softcap': expected 0 or a positive number, got {}", cap);
  std::string score =
      cap > 0 ? spell("tanh(dots[{P}J] * {}) * {}", {literal(scale / cap), literal(cap)})
              : "dots[{P}J] * " + literal(scale);
  if (d.offers("alibi_slopes")) {
    const int rank = d.floats("alibi_slopes").rank();
    if (rank > 2) fail("'alibi_slopes': expected 1 or 2 dimensions, got {}", rank);
    score += spell(" - alibi_slopes[{}{head}].up_cast() * abs({distance})",
                   {rank == 2 ? "{sequence}, " : ""});
  }
  d.let("score", score);
  // Tensor cores need both factors narrow.
  d.let("narrow", !d.site().is_cpu && q.dtype().ends_with("16") ? ".cast(q.dtype())" : "");
  d.let("seen_keys", "J in range({begin}, min({end}, {keys}))");
  d.write(R"(
    dots[{P}J] +=! {query} * {key} where {extents}, J in {keys}, D in {depth}
    score[{P}J] = {score}
    top[{P}] >=! score[{P}J] where {seen_keys}
    weight[{P}J] = exp(score[{P}J] - top[{P}]){narrow}
    mass[{P}] +=! weight[{P}J].up_cast() where {seen_keys}
    mixed[{P}E] +=! weight[{P}J].up_cast() * {value} where {seen_keys}, E in {width})");
}

/// A query that sees no key gives zeros, and a logarithm of minus infinity.
void give_results(Definition& d, const std::string& point, const std::string& logarithm_point,
                  const std::string& mixed, const std::string& mass, const std::string& top) {
  d.give(spell("y[{}, E] = ({} * (1 / {} if {} != 0 else 0)).cast(q.dtype()) {where}",
               {point, mixed, mass, mass}));
  if (d.name() == "flash_mla_with_kvcache" || d.flag("return_softmax_lse"))
    d.give(spell("logarithm[{}] = {} + log({}) {where}", {logarithm_point, top, mass}));
}

/// Where a batch of equal queries finds its keys.
struct Source {
  std::string query = "q";
  std::string length, capacity;
  /// Each part of a long sequence starts at a multiple of this.
  int64_t unit = 16;
  /// {key} and {value}, for a group and the position J + `start` * unit. `start` may be empty.
  std::function<void(const std::string& group, const std::string& start)> let_reads;
};

void attend_by_queries(Definition& d, const Source& source) {
  const std::string position = source.length + " - {queries} + I";
  const auto [begin, end] = visible(d, position, source.length);
  d.let("P", "B, H, I, ");
  d.let("extents", "B in {batch}, H in {heads}, I in {queries}");
  d.let("keys", source.capacity);
  d.let("begin", begin);
  d.let("end", end);
  d.let("head", "H");
  d.let("distance", position + " - J");
  d.let("query", source.query + "[B, I, H, D].up_cast()");
  source.let_reads("H // {sharing}", "");
  write_scores(d);
  d.let("where", "");
  give_results(d, "B, I, H", "B, H, I", "mixed[{P}E]", "mass[{P}]", "top[{P}]");
}

/// The heads of a group share each key that is fetched, and threads take parts of the keys.
void attend_by_keys(Definition& d, const Source& source) {
  constexpr int64_t kLeastKeys = 32;
  constexpr int64_t kDeviceSplits = 16;
  const int64_t groups = d.sample("groups");
  int64_t splits = d.site().is_cpu ? ceil_div(2L * d.site().threads, std::min<int64_t>(groups, 2))
                                   : kDeviceSplits;
  if (d.offers("num_splits") && d.integer("num_splits", 0, 256) > 0)
    splits = d.integer("num_splits");
  d.let("splits", splits);
  d.let("unit", source.unit);
  d.let("least", ceil_div(kLeastKeys, source.unit));
  d.let("length", source.length);
  d.let("oldest", visible(d, "{length} - {queries}", "{length}").first);
  d.write(R"(
    base[B] = const({oldest} // {unit}) where B in {batch}
    share[B] = max((({length} + {unit} - 1) // {unit} - base[B] + {splits} - 1) // {splits}, {least})
    start[B, S] = base[B] + S * share[B] where S in {splits})");
  const std::string position = "{length} - {queries} + I";
  const auto [begin, end] = visible(d, position, "{length}");
  d.let("P", "B, S, G, I, H, ");
  d.let("extents", "B in {batch}, S in {splits}, G in {groups}, I in {queries}, H in {sharing}");
  d.let("room", source.capacity);
  d.let("keys",
        "min(max((({room} + {unit} - 1) // {unit} + {splits} - 1) // {splits}, {least}) * {unit}, "
        "{room})");
  d.let("begin", begin == "0" ? begin : "max(" + begin + " - start[B, S] * {unit}, 0)");
  d.let("end",
        "min(" +
            (d.sample("queries") == 1 && d.tensor("q").dim(1).name.empty() ? "{length}" : end) +
            " - start[B, S] * {unit}, share[B] * {unit})");
  d.let("head", "G * {sharing} + H");
  d.let("distance", position + " - start[B, S] * {unit} - J");
  d.let("query", source.query + "[B, I, {head}, D].up_cast()");
  source.let_reads("G", "as_index(start[B, S])");
  write_scores(d);
  d.write(R"(
    best[B, G, I, H] >=! top[{P}]
    worth[{P}] = exp(top[{P}] - best[B, G, I, H]) if mass[{P}] != 0 else 0
    whole[B, G, I, H] +=! worth[{P}] * mass[{P}]
    merged[B, G, I, H, E] +=! worth[{P}] * mixed[{P}E])");
  d.let("own", "B, H // {sharing}, I, H % {sharing}");
  d.let("where", "where H in {heads}");
  give_results(d, "B, I, H", "B, H, I", "merged[{own}, E]", "whole[{own}]", "best[{own}]");
}

void attend(Definition& d, const Source& source) {
  d.let("sequence", "B");
  (d.sample("queries") <= kFewQueries ? attend_by_keys : attend_by_queries)(d, source);
}

void define_flash_attn_func(Definition& d) {
  let_heads(d, d.like("k", d.tensor("q")));
  d.like("v", d.tensor("q"));
  Source source{.length = "k.val(1)", .capacity = "k.val(1)"};
  source.let_reads = [&](const std::string& group, const std::string& start) {
    d.let("token", start.empty() ? "J" : clamped(start + " * {unit} + J", "k.val(1)"));
    d.let("key", spell("k[B, {token}, {}, D].up_cast()", {group}));
    d.let("value", spell("v[B, {token}, {}, E].up_cast()", {group}));
  };
  attend(d, source);
}

/// `values` is the cache that holds them: "v", or "k" for latent attention.
void attend_cache(Definition& d, Source source, const std::string& values) {
  const bool is_paged = d.has("block_table");
  source.length = "length[B]";
  source.capacity = "{capacity}";
  if (is_paged) source.unit = d.tensor("k_cache").fixed(1);
  source.let_reads = [&](const std::string& group, const std::string& start) {
    const std::string page =
        start.empty() ? "J // {slots}" : clamped(start + " + J // {slots}", "block_table.val(1)");
    const std::string slot = start.empty() ? "J" : clamped(start + " * {unit} + J", "{slots}");
    const std::string token = token_at(d, page, is_paged ? "J % {slots}" : slot);
    d.let("key", cached(d, "k", token, group, "D"));
    d.let("value", cached(d, values, token, group, "E"));
  };
  attend(d, source);
}

void define_flash_attn_with_kvcache(Definition& d) {
  const Given& q = d.tensor("q");
  let_heads(d, d.tensor("k_cache"));
  if (d.has("k") != d.has("v")) fail("'k' and 'v' go together");
  if (d.has("rotary_cos") != d.has("rotary_sin")) fail("'rotary_cos' and 'rotary_sin' go together");
  if (d.has("rotary_cos") && !d.has("k")) fail("'rotary_cos' needs the new 'k' and 'v'");
  write_lengths(d);
  Source source;
  std::string key = "k[B, T, G, D]";
  if (d.has("rotary_cos")) {
    const auto turned = [&](const char* features, const char* step) {
      return rotated(d, features, q.fixed(3), "rotary_cos", "rotary_sin",
                     spell("max(length[B] - {added}, 0) + {}", {step}),
                     d.flag("rotary_interleaved"));
    };
    const bool is_local =
        d.flag("causal") || d.integers("window_size", 2) != std::vector<int64_t>{-1, -1};
    key = turned("k[B, T, G, ", "T");
    source.query = "turned";
    d.write("turned[B, I, H, D] = " + turned("q[B, I, H, ", is_local ? "I" : "0") +
            ".cast(q.dtype())");
  }
  if (d.has("k")) {
    d.like("v", d.like("k", q));
    write_append(d, key, "v[B, T, G, D]");
  }
  attend_cache(d, source, "v");
}

void define_flash_mla_with_kvcache(Definition& d) {
  const Given& cache = d.tensor("k_cache");
  let_heads(d, cache);
  d.let("width", d.integer("head_dim_v", 1, cache.fixed(3)));
  write_lengths(d);
  attend_cache(d, {}, "k");
}

void define_flash_attn_varlen_func(Definition& d) {
  const Given& q = d.tensor("q");
  let_heads(d, d.like("k", q));
  d.like("v", q);
  std::vector<std::string> checks;
  for (const std::string side : {"q", "k"}) {
    d.indices("cu_seqlens_" + side);
    d.let("s", side);
    checks.push_back(d.check("cu_seqlens_{s}[0]", "1", "'cu_seqlens_{s}' must start at 0"));
    checks.push_back(d.check("cu_seqlens_{s}[B + 1]", "{s}.val(0) + 1",
                             "'cu_seqlens_{s}' must lie within '{s}'"));
    checks.push_back(d.check("cu_seqlens_{s}[B + 1] - cu_seqlens_{s}[B]",
                             "max_seqlen_{s}.val(1) + 1",
                             "each length in 'cu_seqlens_{s}' must be from 0 to 'max_seqlen_{s}'"));
  }
  d.let("total", "q.val(0)");
  d.let("segments", "(cu_seqlens_q.val(0) - 1)");
  d.write("valid[] &=! (" + joined(checks, " and ") + ").cast(`int32`) where B in {segments}");
  d.write(R"(
    starts[B] = cu_seqlens_q[B].cast(`int32`) * valid[] where B in {segments}
    ends[B] = cu_seqlens_q[B + 1].cast(`int32`) * valid[] where B in {segments})");
  write_blocks(d, std::clamp<int64_t>(d.sample("max_seqlen_q"), 1, 48));
  d.write(R"(
    first_query[W] = starts[segment[W]] + offset[W]
    first_key[W] = cu_seqlens_k[segment[W]].cast(`int32`) * valid[]
    length[W] = (cu_seqlens_k[segment[W] + 1].cast(`int32`) - first_key[W]) * used[W]
    shift[W] = length[W] - ends[segment[W]] + first_query[W])");
  const auto [begin, end] = visible(d, "shift[W] + I", "length[W]");
  d.let("P", "W, H, I, ");
  d.let("extents", "W in segment.val(0), H in {heads}, I in {block}");
  d.let("keys", "min(max_seqlen_k.val(1), k.val(0))");
  d.let("begin", begin);
  d.let("end", end);
  d.let("sequence", "segment[W]");
  d.let("head", "H");
  d.let("distance", "shift[W] + I - J");
  d.let("token", clamped("as_index(first_key[W]) + J", "k.val(0)") + ", H // {sharing}");
  d.let("query", "q[" + clamped("as_index(first_query[W]) + I", "{total}") + ", H, D].up_cast()");
  d.let("key", "k[{token}, D].up_cast()");
  d.let("value", "v[{token}, E].up_cast()");
  write_scores(d);
  d.let("own", "max(place[T], 0) // {block}, H, max(place[T], 0) % {block}");
  d.let("where", "");
  give_results(d, "T, H", "H, T", "(mixed[{own}, E] if place[T] >= 0 else 0)",
               "(mass[{own}] if place[T] >= 0 else 0)", "top[{own}]");
}

std::vector<Parameter> operator+(std::vector<Parameter> first,
                                 const std::vector<Parameter>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

std::vector<Schema> attention_operators() {
  using Parameters = std::vector<Parameter>;
  const Parameter q = tensor("q", "~batch ~queries heads depth");
  const Parameter k_cache = tensor("k_cache", "~pages:64 slots groups depth");
  const Parameter table = tensor("block_table", "~batch ~columns:64");
  const Parameter alibi = tensor("alibi_slopes", "~sequences+ heads").optional();
  const Parameter lse = flag("return_softmax_lse");
  const Parameter scale = real("softmax_scale").optional();
  const Parameters mask{scale, flag("causal"),
                        integers("window_size", std::vector<int64_t>{-1, -1}), real("softcap", 0)};
  const std::vector<SizeClass> classes{{1, 1}, {kFewQueries, 4}, {0, 256}};
  return {
      {"flash_attn_func", define_flash_attn_func,
       Parameters{q, tensor("k", "~batch ~keys:1024 groups depth"),
                  tensor("v", "~batch ~keys groups width"), real("dropout_p", 0)} +
           mask + Parameters{alibi, lse},
       "queries", classes},
      {"flash_attn_varlen_func",
       define_flash_attn_varlen_func,
       Parameters{tensor("q", "~queries:1024 heads depth"), tensor("k", "~keys:1024 groups depth"),
                  tensor("v", "~keys groups width"), tensor("cu_seqlens_q", "~bounds:5"),
                  tensor("cu_seqlens_k", "~bounds"), size("max_seqlen_q", "~max_seqlen_q"),
                  size("max_seqlen_k", "~max_seqlen_k:1024"), real("dropout_p", 0)} +
           mask + Parameters{alibi, lse},
       "max_seqlen_q",
       {{1, 1}, {32, 12}, {0, 256}}},
      {"flash_attn_with_kvcache", define_flash_attn_with_kvcache,
       Parameters{q, k_cache, tensor("v_cache", "~pages slots groups width"),
                  tensor("k", "~batch ~tokens groups depth").optional(),
                  tensor("v", "~batch ~tokens groups width").optional(),
                  tensor("rotary_cos", "~positions:4096 angles").optional(),
                  tensor("rotary_sin", "~positions angles").optional(),
                  number("cache_seqlens", "~batch").optional(),
                  tensor("cache_batch_idx", "~batch").optional(),
                  tensor("cache_leftpad", "~batch").optional(), table.optional()} +
           mask +
           Parameters{flag("rotary_interleaved", true), alibi, integer("num_splits", 0), lse} +
           storage_parameters(),
       "queries", classes},
      {"flash_mla_with_kvcache",
       define_flash_mla_with_kvcache,
       {q, k_cache, table, number("cache_seqlens", "~batch"), integer("head_dim_v"), scale,
        flag("causal")},
       "queries",
       classes},
  };
}

}  // namespace einforge::ops
