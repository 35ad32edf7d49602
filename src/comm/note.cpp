#include "comm/note.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/error.h"

namespace einforge::comm {
namespace {

constexpr std::array<std::string_view, 4> kOps{"sum", "prod", "max", "min"};

std::string text_of(const Note& note) {
  std::string text = fmt::format("{}({}[{}]{}", name_of(note.call), runtime::dtype_name(note.dtype),
                                 fmt::join(std::span(note.payload).first(note.words), ", "),
                                 note.is_on_cuda ? " on cuda" : "");
  if (note.call == Call::Broadcast) text += fmt::format(", root={}", note.setting);
  if (note.call == Call::AllreduceRmsNorm) text += fmt::format(", eps={}", note.setting);
  if (note.op != Op::Sum) text += fmt::format(", op={}", kOps.at(static_cast<size_t>(note.op)));
  return text + ')';
}

}  // namespace

std::string_view name_of(Call call) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"allreduce", "allgather", "reduce_scatter", "broadcast", "allreduce_rms_norm"});
  return kNames.at(static_cast<size_t>(call));
}

Op op_named(std::string_view name) {
  const auto* found = std::ranges::find(kOps, name);
  if (found == kOps.end()) fail("'op': expected {}, got '{:.40}'", fmt::join(kOps, ", "), name);
  return static_cast<Op>(found - kOps.begin());
}

Note Note::refusal(std::string_view reason) {
  Note note{.call = Call::Refusal, .words = kWords};
  reason.copy(reinterpret_cast<char*>(note.payload.data()), sizeof note.payload - 1);
  return note;
}

void Note::describe(const DLTensor& tensor) {
  if (tensor.ndim > int{kWords})
    fail("'x': expected up to {} dimensions, got {}", kWords, tensor.ndim);
  is_on_cuda = !runtime::is_on_host(tensor);
  words = static_cast<uint8_t>(tensor.ndim);
  dtype = tensor.dtype;
  std::ranges::copy(runtime::shape_of(tensor), payload.begin());
}

bool Note::agrees_with(const Note& other) const {
  return call != Call::Refusal && std::memcmp(this, &other, used_bytes()) == 0;
}

std::string disagreement(std::span<const Note> notes) {
  const auto first_with = [&](Call call) {
    return static_cast<size_t>(std::ranges::find(notes, call, &Note::call) - notes.begin());
  };
  if (const size_t rank = first_with(Call::Exit); rank < notes.size())
    return fmt::format("rank {} has exited", rank);
  if (const size_t rank = first_with(Call::Refusal); rank < notes.size())
    return fmt::format("rank {}: {}", rank,
                       reinterpret_cast<const char*>(notes[rank].payload.data()));
  const auto other =
      std::ranges::find_if(notes, [&](const Note& note) { return !note.agrees_with(notes[0]); });
  return fmt::format("the ranks disagree: rank 0 calls {}, and rank {} calls {}", text_of(notes[0]),
                     other - notes.begin(), text_of(*other));
}

}  // namespace einforge::comm
