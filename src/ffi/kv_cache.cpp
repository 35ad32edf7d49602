// The functions that python/einforge/ops/_cache.py calls.

#include "einforge/kv_cache.h"

#include <utility>

#include "ffi/values.h"

namespace einforge::ffi {
namespace {

/// [(name, tensor)]
Value pairs_of(ops::KVCache::Tensors tensors) {
  std::vector<Value> pairs;
  for (auto& [name, tensor] : tensors) pairs.push_back(array_of(name, std::move(tensor)));
  return Value(pairs);
}

/// (layers, heads, head_dim, pages, page_size, dtype, backend, is_paged) -> a cache to hold
Value kv_cache(Arguments& arguments) {
  return Value::hold(
      ops::KVCache({arguments.integer(), arguments.integer(), arguments.integer(),
                    arguments.integer(), arguments.integer(), std::string(arguments.text()),
                    std::string(arguments.text()), arguments.integer() != 0}));
}

/// (cache, the name of a method, its arguments...)
Value kv_cache_method(Arguments& arguments) {
  auto& cache = arguments.held<ops::KVCache>();
  const std::string_view method = arguments.text();
  if (method == "add") return Value(cache.add());
  if (method == "free_pages") return Value(cache.free_pages());
  if (method == "reserve") {
    const std::vector<int64_t> sequences = arguments.integers();
    return pairs_of(cache.reserve(sequences, arguments.integer()));
  }
  const int64_t first = arguments.integer();
  if (method == "layer") return pairs_of(cache.layer(first));
  if (method == "length") return Value(cache.length(first));
  if (method == "fork") return Value(cache.fork(first, arguments.integer()));
  method == "truncate" ? cache.truncate(first, arguments.integer()) : cache.release(first);
  return {};
}

}  // namespace
}  // namespace einforge::ffi

EINFORGE_FFI_EXPORT(kv_cache)
EINFORGE_FFI_EXPORT(kv_cache_method)
