#include "einforge/layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "support/error.h"
#include "support/integer.h"
#include "support/limits.h"

namespace einforge {
namespace {

using Mode = Layout::Mode;
using Modes = std::vector<Mode>;

constexpr int kDeepest = 16;

void add_leaves(const Mode& mode, Modes& leaves) {
  if (mode.parts.empty()) leaves.push_back(mode);
  for (const Mode& part : mode.parts) add_leaves(part, leaves);
}

Modes leaves_of(const Modes& modes) {
  Modes leaves;
  for (const Mode& mode : modes) add_leaves(mode, leaves);
  return leaves;
}

int64_t size_of(const Modes& modes) {
  int64_t size = 1;
  for (const Mode& leaf : leaves_of(modes)) size *= leaf.size;
  return size;
}

Mode nest(Modes parts) {
  if (parts.size() > 1) return {.parts = std::move(parts)};
  return parts.empty() ? Mode() : std::move(parts[0]);
}

Modes coalesced(const Modes& modes) {
  Modes merged;
  for (const Mode& leaf : leaves_of(modes)) {
    if (leaf.size == 1) continue;
    if (!merged.empty() && merged.back().size * merged.back().stride == leaf.stride) {
      merged.back().size *= leaf.size;
    } else {
      merged.push_back(leaf);
    }
  }
  return merged;
}

/// Every `inner.stride`th element of `outer`, which is coalesced. `reached` adds up how far into
/// each of its modes all the inner ones go.
Mode composed(const Modes& outer, const Mode& inner, std::vector<int64_t>& reached) {
  Modes parts;
  for (const Mode& part : inner.parts) parts.push_back(composed(outer, part, reached));
  if (!parts.empty()) return {.parts = std::move(parts)};
  if (inner.stride == 0 || inner.size == 1) return {inner.size, 0};
  int64_t step = inner.stride;
  int64_t left = inner.size;
  for (size_t i = 0; i < outer.size() && left > 1; ++i) {
    const Mode& mode = outer[i];
    if (step % mode.size == 0) {
      step /= mode.size;
      continue;
    }
    const int64_t count = std::min(ceil_div(mode.size, step), left);
    reached[i] += (count - 1) * step;
    if (reached[i] >= mode.size || (count < left && (mode.size % step != 0 || left % count != 0)))
      break;
    parts.push_back({count, mode.stride * step});
    left /= count;
    step = 1;
  }
  if (left > 1)
    fail("layout: {} steps of {} do not fit the modes that they run over", inner.size,
         inner.stride);
  return nest(std::move(parts));
}

std::string text_of(const Modes& modes, int64_t Mode::* field) {
  std::vector<std::string> items;
  for (const Mode& mode : modes)
    items.push_back(mode.parts.empty() ? std::to_string(mode.*field) : text_of(mode.parts, field));
  return fmt::format("({})", fmt::join(items, ","));
}

/// Nests of numbers, which it gives as sizes.
class Reader {
 public:
  explicit Reader(std::string_view text) : whole_(text), rest_(text) {}

  bool accept(char wanted) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Modes nest(int depth = 0) {
    if (!accept('(')) return {number()};
    expect(depth < kDeepest);
    Modes items;
    while (!accept(')')) {
      const bool is_nest = rest_.starts_with('(');
      items.push_back(is_nest ? Mode{.parts = nest(depth + 1)} : number());
      expect(accept(',') || rest_.starts_with(')'));
    }
    expect(!items.empty());
    return items;
  }

  void expect(bool holds) const {
    if (!holds) fail("layout: expected a shape and strides like (4,8):(8,1), got '{:.80}'", whole_);
  }
  [[nodiscard]] bool is_done() { return !accept(' ') && rest_.empty(); }

 private:
  Mode number() {
    Mode mode;
    const auto [stop, problem] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), mode.size);
    expect(problem == std::errc());
    rest_.remove_prefix(stop - rest_.data());
    return mode;
  }

  std::string_view whole_, rest_;
};

void set_strides(Modes& modes, const Modes& strides) {
  if (modes.size() != strides.size()) fail("layout: the strides are not nested as the shape is");
  for (size_t i = 0; i < modes.size(); ++i) {
    modes[i].stride = strides[i].size;
    set_strides(modes[i].parts, strides[i].parts);
  }
}

}  // namespace

Layout::Layout(std::vector<Mode> modes) : modes_(std::move(modes)) {
  if (modes_.empty()) fail("layout: expected one or more dimensions");
  double size = 1;
  double reach = 0;
  for (const Mode& leaf : leaves_of(modes_)) {
    if (leaf.size < 1 || leaf.stride < 0)
      fail("layout: expected positive sizes and strides of 0 or more, got {}:{}", leaf.size,
           leaf.stride);
    size *= static_cast<double>(leaf.size);
    reach += static_cast<double>(leaf.size) * static_cast<double>(leaf.stride);
  }
  if (std::max(size, reach) > kMaxExtent)
    fail("layout: it may span at most {} elements", kMaxExtent);
}

Layout Layout::parse(std::string_view text) {
  Reader reader(text);
  Modes modes = reader.nest();
  reader.expect(reader.accept(':'));
  set_strides(modes, reader.nest());
  Layout layout(std::move(modes));
  if (reader.accept('^')) {
    const Modes numbers = reader.nest();
    reader.expect(numbers.size() == 3);
    layout = layout.swizzle(numbers[0].size, numbers[1].size, numbers[2].size);
  }
  reader.expect(reader.is_done());
  return layout;
}

Layout Layout::blocked(std::span<const int64_t> shape, std::span<const int64_t> block) {
  if (shape.size() != block.size())
    fail("layout: expected a block of {} sizes, got {}", shape.size(), block.size());
  Modes modes(shape.size(), {.parts = Modes(2)});
  int64_t stride = 1;
  for (const int level : {0, 1}) {
    for (size_t d = shape.size(); d-- > 0;) {
      if (std::min(shape[d], block[d]) < 1) fail("layout: expected positive sizes");
      const int64_t size = level == 0 ? block[d] : ceil_div(shape[d], block[d]);
      if (size > kMaxExtent / stride) fail("layout: it may span at most {} elements", kMaxExtent);
      modes[d].parts[level] = {size, stride};
      stride *= size;
    }
  }
  for (Mode& mode : modes) mode = nest(coalesced({mode}));
  return Layout(std::move(modes));
}

Layout Layout::with_modes(std::vector<Mode> modes) const {
  Layout layout(std::move(modes));
  layout.swizzle_ = swizzle_;
  return layout;
}

std::string Layout::text() const {
  const auto& [bits, base, shift] = swizzle_;
  return text_of(modes_, &Mode::size) + ":" + text_of(modes_, &Mode::stride) +
         (bits > 0 ? fmt::format("^({},{},{})", bits, base, shift) : "");
}

std::vector<int64_t> Layout::sizes() const {
  std::vector<int64_t> sizes;
  for (const Mode& mode : modes_) sizes.push_back(size_of({mode}));
  return sizes;
}

int64_t Layout::cosize() const {
  int64_t size = 1;
  for (const Mode& leaf : leaves_of(modes_)) size += (leaf.size - 1) * leaf.stride;
  const int64_t stirred = swizzle_.bits > 0 ? int64_t{1} << (swizzle_.base + swizzle_.bits) : 1;
  return size > stirred ? round_up(size, stirred) : size;
}

int64_t Layout::operator()(std::span<const int64_t> coordinates) const {
  const Modes modes = coordinates.size() == 1 ? Modes{nest(modes_)} : modes_;
  if (coordinates.size() != modes.size())
    fail("layout: expected 1 or {} coordinates, got {}", modes.size(), coordinates.size());
  int64_t offset = 0;
  for (size_t d = 0; d < modes.size(); ++d) {
    int64_t rest = coordinates[d];
    if (rest < 0 || rest >= size_of({modes[d]}))
      fail("layout: the coordinate {} is outside a size of {}", rest, size_of({modes[d]}));
    for (const Mode& leaf : leaves_of({modes[d]}))
      offset += std::exchange(rest, rest / leaf.size) % leaf.size * leaf.stride;
  }
  return offset ^ (offset >> swizzle_.shift & swizzle_.mask());
}

Layout Layout::coalesce() const {
  const Modes merged = coalesced(modes_);
  return with_modes(merged.empty() ? Modes(1) : merged);
}

Layout Layout::compose(const Layout& inner) const {
  if (inner.swizzle_.bits > 0) fail("layout: only the outer of two may have a swizzle");
  const Modes outer = coalesced(modes_);
  std::vector<int64_t> reached(outer.size());
  return with_modes(composed(outer, {.parts = inner.modes_}, reached).parts);
}

Layout Layout::tile(std::span<const int64_t> sizes) const {
  const size_t rank = modes_.size();
  if (sizes.size() != rank) fail("layout: expected a tile of {} sizes, got {}", rank, sizes.size());
  Modes modes(2 * rank);
  for (size_t d = 0; d < rank; ++d) {
    const int64_t size = size_of({modes_[d]});
    if (sizes[d] < 1 || size % sizes[d] != 0)
      fail("layout: a tile of {} does not divide {}", sizes[d], size);
    const Layout split =
        Layout({modes_[d]}).compose(Layout({{sizes[d], 1}, {size / sizes[d], sizes[d]}}));
    modes[d] = split.modes_[0];
    modes[rank + d] = split.modes_[1];
  }
  return with_modes(std::move(modes));
}

Layout Layout::swizzle(int64_t bits, int64_t base, int64_t shift) const {
  constexpr int64_t kMostBits = 30;
  if (swizzle_.bits > 0) fail("layout: it has a swizzle already");
  if (bits < 0 || base < 0 || shift < bits || std::max(base, shift) > kMostBits ||
      bits + base + shift > kMostBits)
    fail("layout: a swizzle needs 0 <= bits <= shift and 0 <= base, with a sum of at most {}",
         kMostBits);
  Layout layout = *this;
  layout.swizzle_ = {bits, base, shift};
  return layout;
}

std::string Layout::subscript(const std::vector<std::string>& axes) const {
  if (axes.size() != modes_.size())
    fail("layout: expected {} axes, got {}", modes_.size(), axes.size());
  std::vector<std::string> terms;
  for (size_t d = 0; d < axes.size(); ++d) {
    const Modes leaves = coalesced({modes_[d]});
    int64_t inside = 1;
    for (const Mode& leaf : leaves) {
      std::string term = fmt::format("({})", axes[d]);
      if (inside > 1) term += fmt::format(" // {}", inside);
      if (&leaf != &leaves.back()) term += fmt::format(" % {}", leaf.size);
      terms.push_back(fmt::format("{} * {}", term, leaf.stride));
      inside *= leaf.size;
    }
  }
  std::string offset = terms.empty() ? "0" : fmt::to_string(fmt::join(terms, " + "));
  if (swizzle_.bits == 0) return offset;
  return fmt::format("bitwise_xor({0}, bitwise_and(({0}) >> {1}, {2}))", offset, swizzle_.shift,
                     swizzle_.mask());
}

std::string Layout::picture() const {
  constexpr int64_t kMostCells = 1 << 14;
  const int64_t size = size_of(modes_);
  if (modes_.size() > 2 || size > kMostCells)
    fail("layout: a picture has 1 or 2 dimensions and up to {} cells, unlike {}", kMostCells,
         text());
  const int64_t rows = modes_.size() == 1 ? 1 : sizes()[0];
  const size_t width = std::to_string(cosize() - 1).size();
  std::string table = text();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row; at < size; at += rows)
      table += fmt::format("{}{:>{}}", at == row ? '\n' : ' ', (*this)({&at, 1}), width);
  }
  return table;
}

}  // namespace einforge
