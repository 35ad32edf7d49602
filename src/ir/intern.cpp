#include "ir/intern.h"

#include "ir/intrinsics.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <unordered_map>

namespace einforge::ir {
namespace {

struct Table {
  struct Entry {
    const ExprNode* node;
    std::weak_ptr<const ExprNode> owner;
  };
  std::mutex mutex;
  std::unordered_multimap<size_t, Entry> entries;
  std::atomic<uint64_t> serial = 0;
};

// Never destroyed, since expressions in other static objects may outlive it.
Table& table() {
  static Table* const instance = [] {
    const auto unlock = [] { table().mutex.unlock(); };
    pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return new Table;
  }();
  return *instance;
}

void mix(size_t& hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  hash ^= hash >> 29;
}

void derive_fields(ExprNode& node) {
  mix(node.hash, (uint64_t{node.type.lanes} << 32) | (uint64_t{node.type.bits} << 16) |
                     (static_cast<uint64_t>(node.type.code) << 8) | static_cast<uint64_t>(node.op));
  mix(node.hash, node.integer);
  mix(node.hash, std::bit_cast<uint64_t>(node.real));
  mix(node.hash, std::hash<Buffer>{}(node.buffer));
  for (const int pick : node.picks) mix(node.hash, pick);
  if (node.op == Op::String) mix(node.hash, std::hash<std::string>{}(node.name));
  node.has_effect = node.op == Op::Intrinsic && info_of(node.intrinsic()).has_effect;
  // Nothing is known of an extern's result, as of a loaded value, and it may fail.
  const bool calls_out = node.has_effect || (node.op == Op::Call && node.integer != 0);
  node.has_load = node.buffer != nullptr || calls_out;
  node.has_check = node.op == Op::Check || calls_out;
  for (const Expr& arg : node.args) {
    mix(node.hash, arg->serial);
    node.depth = std::max(node.depth, arg->depth + 1);
    node.has_load |= arg->has_load;
    node.has_check |= arg->has_check;
    node.has_effect |= arg->has_effect;
  }
}

bool same(const ExprNode& a, const ExprNode& b) {
  return a.op == b.op && a.type == b.type && a.integer == b.integer &&
         std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real) && a.args == b.args &&
         a.buffer == b.buffer && a.name == b.name && a.picks == b.picks;
}

/// Takes its node out of the table, and only then releases the operands, outside the lock.
struct Listed {
  explicit Listed(ExprNode&& made) : node(std::move(made)) {}
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;
  ~Listed() {
    const std::scoped_lock lock(table().mutex);
    auto [entry, end] = table().entries.equal_range(node.hash);
    while (entry != end && entry->second.node != &node) ++entry;
    if (entry != end) table().entries.erase(entry);
  }

  ExprNode node;
};

}  // namespace

Expr intern(ExprNode node) {
  derive_fields(node);
  Table& nodes = table();
  if (node.op == Op::Var) {
    node.serial = ++nodes.serial;
    mix(node.hash, node.serial);
    return Expr(std::make_shared<const ExprNode>(std::move(node)));
  }
  std::shared_ptr<const ExprNode> made;  // Outlives the lock, in case the table cannot grow.
  const std::scoped_lock lock(nodes.mutex);
  for (auto [entry, end] = nodes.entries.equal_range(node.hash); entry != end; ++entry) {
    if (!same(*entry->second.node, node)) continue;
    // Another thread may be about to release it.
    if (auto alive = entry->second.owner.lock()) return Expr(std::move(alive));
  }
  node.serial = ++nodes.serial;
  const auto listed = std::make_shared<const Listed>(std::move(node));
  made = {listed, &listed->node};
  nodes.entries.emplace(made->hash, Table::Entry{made.get(), made});
  return Expr(std::move(made));
}

}  // namespace einforge::ir
