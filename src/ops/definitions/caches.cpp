#include "ops/definitions/caches.h"

#include "ops/definitions/families.h"
#include "ops/definitions/formulas.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

bool is_coded(const Given& cache) { return cache.dtype().ends_with("int8"); }

Code code_of(const Definition& d, const Given& cache) {
  const bool has_setting = d.offers("cache_dtype");
  Code code = Code::of(
      d, cache,
      has_setting ? d.choice("cache_dtype", {"float8_e4m3fn", "float8_e5m2"}) : "float8_e4m3fn");
  const std::string scale = cache.name().substr(0, 1) + "_scale";
  if (d.offers(scale)) {
    d.floats(scale);
  } else if (code.name == "int8") {
    fail("'{}' is int8, so it needs '{}'", cache.name(), scale);
  }
  return code;
}

void append_to(Definition& d, const std::string& which, const std::string& value) {
  const Given& cache = d.tensor(which + "_cache");
  d.let("c", which);
  d.let("fresh", value);
  if (!is_coded(cache)) {
    d.floats(cache.name());
    d.write("{c}_cache[{next}, G, D] =. {fresh} {new}");
    return;
  }
  const Code code = code_of(d, cache);
  d.write("{c}_wide[B, T, G, D] = {fresh}.cast(`float32`)");
  if (!d.has(which + "_scale")) {
    d.write("{c}_cache[{next}, G, D] =. " + code.encoded("{c}_wide[B, T, G, D]") + " {new}");
    return;
  }
  d.let("largest", literal(code.largest()));
  d.let("coded", code.encoded("{c}_unit[B, T, G, D]"));
  d.write(R"(
    {c}_peak[B, T, G] >=! abs({c}_wide[B, T, G, D])
    {c}_step[B, T, G] = max({c}_peak[B, T, G], 0) / {largest}
    {c}_unit[B, T, G, D] = {c}_wide[B, T, G, D] / ({c}_step[B, T, G] if {c}_step[B, T, G] != 0 else 1)
    {c}_scale[{next}, G] =. {c}_step[B, T, G] {new}
    {c}_cache[{next}, G, D] =. {coded} {new})");
}

void define_append_kv_cache(Definition& d) {
  d.like("v", d.floats("k"));
  write_lengths(d);
  write_append(d, "k[B, T, G, D]", "v[B, T, G, D]");
}

}  // namespace

void write_lengths(Definition& d) {
  const Given& cache = d.tensor("k_cache");
  if (cache.fixed(1) == 0) fail("'k_cache': its pages have no slots");
  for (const char* name : {"cache_seqlens", "block_table", "cache_batch_idx", "cache_leftpad"}) {
    if (d.offers(name)) d.indices(name);
  }
  if (d.offers("k") && !d.has("cache_seqlens"))
    fail("'cache_seqlens' must say where 'k' and 'v' go");
  if (d.has("block_table") && d.offers("cache_batch_idx"))
    fail("'cache_batch_idx' is for a cache without a 'block_table'");
  d.let("capacity", d.has("block_table") ? "(block_table.val(1) * {slots})" : "{slots}");
  d.let("added", d.offers("k") ? "k.val(1)" : "0");
  d.let("seen", d.has("cache_seqlens") ? d.element("cache_seqlens", "B") : "const({capacity})");

  std::vector<std::string> checks{
      d.check("{seen}", "{capacity} - {added} + 1",
              "'cache_seqlens' must be 0 or more, and leave room in the cache for the new tokens")};
  if (d.offers("cache_batch_idx")) {
    checks.push_back(d.check("cache_batch_idx[B]", "{pages}",
                             "'cache_batch_idx' names a row that the cache lacks"));
  } else if (!d.has("block_table")) {
    checks.push_back(d.check("B", "{pages}", "'k_cache' has fewer rows than the batch"));
  }
  if (d.offers("rotary_cos")) {
    checks.push_back(d.check("{seen} + max({added}, {queries})", "rotary_cos.val(0) + 1",
                             "'rotary_cos' has too few positions"));
  }
  d.write("fits[] &=! (" + joined(checks, " and ") + ").cast(`int32`) where B in {batch}");
  if (d.has("block_table")) {
    d.let("known", d.check("block_table[B, P]", "{pages}",
                           "'block_table' names a page that the cache lacks"));
    d.write(
        "valid[] &=! ({known} if fits[] and P * {slots} < {seen} + {added} else "
        "fits[]).cast(`int32`)");
    d.write("sound[] = valid[] * fits[]");
  } else {
    d.write("sound[] = fits[]");
  }
  d.write("length[B] = ({seen} + {added}).cast(`int32`) * sound[] where B in {batch}");
}

void write_append(Definition& d, const std::string& key, const std::string& value) {
  d.let("at", "({seen}.cast(`int32`) + T)");
  d.let("next", d.has("block_table")          ? "block_table[B, {at} // {slots}], {at} % {slots}"
                : d.offers("cache_batch_idx") ? "cache_batch_idx[B], {at}"
                                              : "B, {at}");
  d.let("new", "where B in {batch}, T in range(0, min({added}, length[B]))");
  append_to(d, "k", key);
  append_to(d, "v", value);
}

std::string token_at(const Definition& d, const std::string& page, const std::string& slot) {
  const std::string row = d.has("block_table")          ? "block_table[B, " + page + "]"
                          : d.offers("cache_batch_idx") ? "cache_batch_idx[B]"
                                                        : "B";
  return d.fill(clamped("as_index(" + row + ".cast(`int32`))", "{pages}") + ", " + slot);
}

std::string cached(const Definition& d, const std::string& which, const std::string& token,
                   const std::string& group, const std::string& feature) {
  const Given& cache = d.tensor(which + "_cache");
  const std::string stored = spell("{}[{}, {}, {}]", {cache.name(), token, group, feature});
  if (!is_coded(cache)) {
    if (d.offers(which + "_scale")) fail("'{}_scale' is for a cache of int8 or fp8", which);
    d.floats(cache.name());
    return stored + ".up_cast()";
  }
  std::string decoded = code_of(d, cache).decoded(stored);
  if (!d.offers(which + "_scale")) return decoded;
  return spell("({} * {}_scale[{}, {}].cast(`float32`))", {decoded, which, token, group});
}

std::vector<Parameter> storage_parameters() {
  return {tensor("k_scale", "~pages slots groups").optional(),
          tensor("v_scale", "~pages slots groups").optional(), text("cache_dtype").optional()};
}

std::vector<Schema> caches_operators() {
  std::vector<Parameter> parameters{tensor("k_cache", "~pages:64 slots groups depth"),
                                    tensor("v_cache", "~pages slots groups width"),
                                    tensor("k", "~batch ~tokens:16 groups depth"),
                                    tensor("v", "~batch ~tokens groups width"),
                                    number("cache_seqlens", "~batch"),
                                    tensor("block_table", "~batch ~columns:64").optional(),
                                    tensor("cache_batch_idx", "~batch").optional()};
  for (const Parameter& parameter : storage_parameters()) parameters.push_back(parameter);
  return {{"append_kv_cache", define_append_kv_cache, parameters}};
}

}  // namespace einforge::ops
