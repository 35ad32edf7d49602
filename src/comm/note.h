#pragma once

// What each rank tells the others before a collective, so that they all go on or all throw.

#include <dlpack/dlpack.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace einforge::comm {

enum class Call : uint8_t {
  Allreduce,
  Allgather,
  ReduceScatter,
  Broadcast,
  AllreduceRmsNorm,
  Refusal,
  Exit
};

/// In NCCL's order.
enum class Op : uint8_t { Sum, Prod, Max, Min };

std::string_view name_of(Call call);
Op op_named(std::string_view name);

/// Plain bytes. The usual one is told by its first cache line.
struct Note {
  static constexpr size_t kWords = 32;

  Call call = Call::Exit;
  Op op = Op::Sum;
  bool is_on_cuda = false;
  uint8_t words = 0;  ///< How many of `payload` count.
  DLDataType dtype{};
  double setting = 0;                     ///< A broadcast's root, or a norm's epsilon.
  std::array<int64_t, kWords> payload{};  ///< The shape, or a refusal's text.

  static Note refusal(std::string_view reason);
  /// Refuses a tensor with too many dimensions.
  void describe(const DLTensor& tensor);

  [[nodiscard]] size_t used_bytes() const {
    return offsetof(Note, payload) + (words * sizeof(int64_t));
  }
  [[nodiscard]] bool agrees_with(const Note& other) const;
};

/// Why ranks with these notes, which are not all one, cannot go on. It is the same on each.
std::string disagreement(std::span<const Note> notes);

}  // namespace einforge::comm
