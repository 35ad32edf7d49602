#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "einforge/tensor.h"

namespace einforge::ops {

/// The keys and values of many sequences, for flash_attn_with_kvcache and append_kv_cache. It says
/// where each token goes, and those operators put it there. Many threads may call it.
class EINFORGE_API KVCache {
 public:
  struct Config {
    int64_t layers = 1, heads = 1, head_dim = 1;
    int64_t pages = 1, page_size = 16;
    /// A float type; or "int8", "float8_e4m3fn" or "float8_e5m2", with a scale for each token's
    /// head.
    std::string dtype = "float32";
    std::string backend = "cpu";
    bool is_paged =
        true;  ///< Otherwise a sequence has one page, of the most tokens that it can hold.
  };
  /// Named as the operators' parameters are.
  using Tensors = std::vector<std::pair<std::string_view, Tensor>>;

  explicit KVCache(const Config& config);

  /// "k_cache" and "v_cache", and for bytes "k_scale" and "v_scale". They keep the storage alive.
  [[nodiscard]] Tensors layer(int64_t number) const;
  [[nodiscard]] int64_t free_pages() const;
  [[nodiscard]] int64_t length(int64_t sequence) const;

  /// A new, empty sequence.
  int64_t add();
  /// A new sequence that starts with `length` tokens of another. They share pages until one writes.
  int64_t fork(int64_t sequence, int64_t length);
  /// Makes each of `sequences` longer by `tokens`, which the caller must then append in every
  /// layer. Gives "cache_seqlens", the lengths before, and "block_table". If there is too little
  /// room, it throws and has changed nothing.
  Tensors reserve(std::span<const int64_t> sequences, int64_t tokens);
  /// Forgets all but the first `length` tokens.
  void truncate(int64_t sequence, int64_t length);
  void release(int64_t sequence);

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace einforge::ops
