#include "einforge/kv_cache.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>

#include "driver/device_code.h"
#include "ops/operands.h"
#include "ops/page_table.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::ops {
namespace {

constexpr int64_t kMostTokens = std::numeric_limits<int32_t>::max();

ir::Type storage_of(const std::string& dtype) {
  if (dtype == "float8_e4m3fn" || dtype == "float8_e5m2") return ir::kUInt8;
  const auto type = ir::type_named(dtype);
  if (type && (type->is_float() || *type == ir::kInt8)) return *type;
  fail("KV cache: expected a float dtype, int8, float8_e4m3fn or float8_e5m2, got '{:.80}'", dtype);
}

void check(const KVCache::Config& config) {
  for (const auto& [name, value] : {std::pair("layers", config.layers),
                                    {"heads", config.heads},
                                    {"head_dim", config.head_dim},
                                    {"pages", config.pages},
                                    {"page_size", config.page_size}}) {
    if (value < 1 || value > kMostTokens)
      fail("KV cache: expected a positive int32 for {}, got {}", name, value);
  }
  if (config.pages * config.page_size > kMostTokens)
    fail("KV cache: it may hold at most {} tokens", kMostTokens);
}

void copy_slots(const DLTensor& storage, const PageTable::Copy& copy, const runtime::Mover* mover) {
  std::vector<int64_t> shape(storage.shape + 1, storage.shape + storage.ndim);
  shape[0] = copy.slots;
  const auto page = [&](int64_t number) {
    DLTensor view = storage;
    view.ndim -= 1;
    view.shape = shape.data();
    view.strides = nullptr;
    view.byte_offset += number * runtime::dense_bytes(storage) / storage.shape[0];
    return view;
  };
  runtime::copy_tensor(page(copy.from), page(copy.to), mover);
}

}  // namespace

struct KVCache::State {
  explicit State(const Config& config)
      : table(config.pages, config.page_size, config.is_paged ? config.pages : 1) {}

  std::mutex mutex;
  PageTable table;
  const runtime::Mover* mover = nullptr;
  std::vector<Tensors> layers;
};

KVCache::KVCache(const Config& config) {
  check(config);
  const ir::Type type = storage_of(config.dtype);
  const driver::Backend& backend = driver::find_backend(config.backend);
  const runtime::Mover* mover = backend.vendor ? &driver::mover_of(backend) : nullptr;
  const std::array shape{config.pages, config.page_size, config.heads, config.head_dim};
  // Nothing is cleared: no result depends on a slot that was never written.
  const auto allocate = [&](ir::Type element, size_t rank) {
    const DLDataType dtype = runtime::to_dlpack(element);
    const std::span dims(shape.data(), rank);
    return mover != nullptr ? mover->allocate(dtype, dims) : Tensor(dtype, dims);
  };
  std::vector<Tensors> layers(config.layers);
  for (Tensors& layer : layers) {
    for (const char* name : {"k_cache", "v_cache"}) layer.emplace_back(name, allocate(type, 4));
    if (type.is_float()) continue;
    for (const char* name : {"k_scale", "v_scale"})
      layer.emplace_back(name, allocate(ir::kFloat32, 3));
  }
  state_ = std::make_shared<State>(config);
  state_->mover = mover;
  state_->layers = std::move(layers);
}

KVCache::Tensors KVCache::layer(int64_t number) const {
  if (number < 0 || number >= std::ssize(state_->layers))
    fail("KV cache: expected a layer from 0 to {}, got {}", state_->layers.size() - 1, number);
  Tensors views;
  for (const auto& [name, tensor] : state_->layers[number])
    views.emplace_back(name, Tensor::borrow(tensor, state_));
  return views;
}

int64_t KVCache::free_pages() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->table.free_pages();
}

int64_t KVCache::length(int64_t sequence) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->table.find(sequence).length;
}

int64_t KVCache::add() {
  const std::scoped_lock lock(state_->mutex);
  return state_->table.add();
}

int64_t KVCache::fork(int64_t sequence, int64_t length) {
  const std::scoped_lock lock(state_->mutex);
  return state_->table.fork(sequence, length);
}

KVCache::Tensors KVCache::reserve(std::span<const int64_t> sequences, int64_t tokens) {
  const std::scoped_lock lock(state_->mutex);
  PageTable& table = state_->table;
  for (const PageTable::Copy& copy : table.grow(sequences, tokens)) {
    for (const Tensors& layer : state_->layers) {
      for (const auto& entry : layer) copy_slots(entry.second, copy, state_->mover);
    }
  }
  std::array<int64_t, 2> shape{std::ssize(sequences), 1};
  for (const int64_t sequence : sequences)
    shape[1] = std::max(shape[1], std::ssize(table.find(sequence).pages));
  constexpr DLDataType kInt32{kDLInt, 32, 1};
  Tensor lengths(kInt32, {shape.data(), 1});
  Tensor pages = zeros(kInt32, shape);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const PageTable::Sequence& sequence = table.find(sequences[i]);
    lengths.data<int32_t>()[i] = static_cast<int32_t>(sequence.length - tokens);
    std::ranges::copy(sequence.pages, pages.data<int32_t>() + (i * shape[1]));
  }
  Tensors step;
  step.emplace_back("cache_seqlens", std::move(lengths));
  step.emplace_back("block_table", std::move(pages));
  return step;
}

void KVCache::truncate(int64_t sequence, int64_t length) {
  const std::scoped_lock lock(state_->mutex);
  state_->table.truncate(sequence, length);
}

void KVCache::release(int64_t sequence) {
  const std::scoped_lock lock(state_->mutex);
  state_->table.release(sequence);
}

}  // namespace einforge::ops
