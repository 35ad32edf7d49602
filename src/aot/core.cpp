#include "aot/core.h"

#include <fmt/ranges.h>

#include <array>
#include <functional>

#include "aot/cpu_check.h"
#include "aot/launches.h"
#include "aot/statuses.h"
#include "ir/print.h"
#include "runtime/dtype.h"
#include "runtime/view.h"
#include "support/limits.h"

namespace einforge::aot {
namespace {

using codegen::at;
using codegen::Glue;
using codegen::Word;
using codegen::Words;
using runtime::Parameter;

/// The words that describe the memory of one argument.
enum ExtentField : uint8_t { kStart, kBytes, kAlignment, kIsWritten, kExtentWords };

/// (extents*, count) -> status.
Word define_check_memory(Glue& glue) {
  return glue.function("check_memory", 2, [&](Words given) {
    const auto field = [&](Word i, ExtentField which) {
      return glue.load(at(given[0], (i * kExtentWords) + which));
    };
    glue.repeat(given[1], [&](Word i) {
      const Word start = field(i, kStart);
      glue.when(field(i, kBytes) > 0, [&] {
        glue.give_if((start == 0) | (start & (field(i, kAlignment) - 1)), kBadPointer);
        glue.repeat(i, [&](Word j) {
          const Word gap = field(j, kStart) - start;
          const Word meet = (gap < field(i, kBytes)) & (0 - gap < field(j, kBytes));
          const Word matters = field(i, kIsWritten) | field(j, kIsWritten);
          glue.give_if(meet & matters & (field(j, kBytes) > 0), kOverlap);
        });
      });
    });
  });
}

class CoreBuilder {
 public:
  CoreBuilder(Glue& glue, const Library& library)
      : glue_(glue), library_(library), signature_(library.signature), launches_(glue, statuses_) {}

  Core build() {
    choose_ = define_choose();
    core_.variant = glue_.function("variant", 0, [&](Words) {
      const Word chosen = glue_.call(choose_, {});
      for (int64_t i = 0; i < std::ssize(library_.variants); ++i) {
        glue_.give_if(chosen == i, glue_.text(library_.variants[i].name));
      }
    });
    core_.shape = define_shape();
    core_.measure = define_measure();
    core_.run = define_run();
    core_.message = define_message();
    return core_;
  }

 private:
  /// () -> the position of the first variant that the CPU runs, or else their number.
  Word define_choose() {
    const Word search = glue_.function("search", 0, [&](Words) {
      const CpuCheck cpu(glue_);
      for (int64_t i = 0; i < std::ssize(library_.variants); ++i) {
        glue_.give_if(cpu.can_run(library_.variants[i].machine), i);
      }
      glue_.give(std::ssize(library_.variants));
    });
    // On first use, since an app's constructors may run before any of the library's.
    return glue_.function("choose", 0, [&](Words) {
      const Word known = glue_.variable();
      glue_.when(glue_.atomic_load(known) == 0,
                 [&] { glue_.atomic_exchange(known, glue_.call(search, {}) + 1); });
      glue_.give(glue_.atomic_load(known) - 1);
    });
  }

  /// Returns what the function that `define` makes for the right branch does.
  void dispatch(Word sizes, const std::function<Word(const Branch&)>& define,
                const std::vector<Word>& arguments) {
    const Word chosen = glue_.call(choose_, {});
    for (int64_t i = 0; i < std::ssize(library_.variants); ++i) {
      const Variant& variant = library_.variants[i];
      glue_.when(chosen == i, [&] {
        for (const Branch& branch : variant.branches) {
          const bool is_last = &branch == &variant.branches.back();
          const Word fits =
              is_last ? 1
                      : glue_.load(at(sizes, static_cast<int64_t>(variant.size))) <= branch.most;
          glue_.when(fits, [&] { glue_.give(glue_.call(define(branch), arguments)); });
        }
      });
    }
  }

  std::vector<Word> load_sizes(Word sizes) {
    std::vector<Word> values;
    for (int64_t i = 0; i < std::ssize(signature_.sizes); ++i) {
      values.push_back(glue_.load(at(sizes, i)));
    }
    return values;
  }

  /// Returns kBadSize unless they are within the limits of a tensor.
  std::vector<Word> checked_dimensions(const Parameter& parameter, Words sizes) {
    std::vector<Word> dimensions;
    Word bytes = parameter.type.bytes();
    for (const ir::Expr& dim : parameter.shape) {
      const auto [value, overflowed] = glue_.evaluate(dim, signature_.sizes, sizes);
      glue_.give_if(overflowed | (value < 0) | (value > kMaxExtent), kBadSize);
      glue_.give_if(value > kMaxTensorBytes / bytes, kBadSize);
      bytes = bytes * max(value, 1);
      dimensions.push_back(value);
    }
    return dimensions;
  }

  Word define_shape() {
    return glue_.function("shape", 3, [&](Words given) {
      const std::vector<Word> sizes = load_sizes(given[0]);
      for (const Word size : sizes) glue_.give_if((size < 0) | (size > kMaxExtent), kBadSize);
      for (const auto& [holds, message] : signature_.requirements) {
        const auto [value, overflowed] = glue_.evaluate(holds, signature_.sizes, sizes);
        glue_.give_if(overflowed | (value == 0), statuses_.of(message));
      }
      for (const Parameter& input : signature_.inputs) checked_dimensions(input, sizes);
      for (int64_t i = 0; i < std::ssize(signature_.outputs); ++i) {
        const std::vector<Word> shape = checked_dimensions(signature_.outputs[i], sizes);
        glue_.when(given[1] == i, [&] {
          for (int64_t d = 0; d < std::ssize(shape); ++d) glue_.store(at(given[2], d), shape[d]);
        });
      }
    });
  }

  Word define_measure() {
    const Word of_branch = glue_.function("measure_branch", 2, [&](Words given) {
      dispatch(given[0], [&](const Branch& branch) { return launches_.define_measure(branch); },
               {given[0], given[1]});
    });
    return glue_.function("measure_all", 2, [&](Words given) {
      glue_.give_if(glue_.call(core_.variant, {}) == 0, -kUnsupportedCpu);
      glue_.give_if((given[1] < 1) | (given[1] > kMostWorkers), -kBadThreads);
      const Word status = glue_.call(core_.shape, {given[0], -1, 0});
      glue_.give_if(status, 0 - status);
      const Word bytes = glue_.call(of_branch, {given[0], given[1]});
      glue_.give(glue_.select(bytes < 0, -kBadSize, bytes));
    });
  }

  /// The workspace, and then the arguments, as check_memory takes them.
  std::vector<Word> extents(Word arguments, Words sizes, Word workspace, Word workspace_bytes) {
    std::vector<Word> words{workspace, workspace_bytes, 1, 1};
    const auto add = [&](const Parameter& parameter, size_t position, bool is_written) {
      Word bytes = parameter.type.bytes();
      for (const ir::Expr& dim : parameter.shape) {
        bytes = bytes * glue_.evaluate(dim, signature_.sizes, sizes).value;
      }
      const bool is_opaque = parameter.type.code == ir::TypeCode::Opaque;
      words.insert(words.end(), {glue_.load(at(arguments, static_cast<int64_t>(position))), bytes,
                                 is_opaque ? 1 : parameter.type.bytes(), is_written ? 1 : 0});
    };
    const size_t inputs = signature_.inputs.size();
    for (size_t i = 0; i < inputs; ++i) add(signature_.inputs[i], i, signature_.inputs[i].updated);
    for (const size_t i : separate_outputs(signature_))
      add(signature_.outputs[i], inputs + i, true);
    return words;
  }

  Word define_run() {
    const Word check_memory = define_check_memory(glue_);
    return glue_.function("run", 6, [&](Words given) {
      const Word arguments = given[0];
      const Word sizes = given[1];
      const Word threads = glue_.select(given[4], given[4], glue_.local({1, 0, 0}));
      const Word workers = glue_.load(at(threads, kWorkers));
      glue_.give_if((workers > 1) & (glue_.load(at(threads, kParallelFor)) == 0), kBadThreads);
      const Word needed = glue_.call(core_.measure, {sizes, workers});
      glue_.give_if(needed < 0, 0 - needed);
      glue_.give_if(given[3] < needed, kSmallWorkspace);
      const std::vector<Word> memory = extents(arguments, load_sizes(sizes), given[2], needed);
      const Word status =
          glue_.call(check_memory, {glue_.local(memory), std::ssize(memory) / kExtentWords});
      glue_.give_if(status, status);
      dispatch(sizes, [&](const Branch& branch) { return launches_.define_run(branch); },
               {arguments, sizes, given[2], threads, given[5]});
    });
  }

  [[nodiscard]] std::string cpu_message() const {
    const Machine& least = library_.variants.back().machine;
    return fmt::format("this CPU cannot run '{}', which needs at least {} ({})", library_.name,
                       least.isa, fmt::join(least.features, ", "));
  }

  Word define_message() {
    const std::array<std::string, kStatusNames.size()> general{
        "no error",
        cpu_message(),
        "the sizes are out of range: each tensor must have " + runtime::limits_text(),
        "a pointer is null, or is not aligned to its elements",
        "an argument that is written overlaps another, or the workspace",
        "the workspace is too small for these sizes and threads",
        fmt::format("expected from 1 to {} workers, and a parallel_for for more than 1",
                    kMostWorkers),
        "there is no output of that number"};
    return glue_.function("message", 1, [&](Words given) {
      const auto list = [&](const auto& messages, int64_t status) {
        for (const std::string& text : messages) {
          glue_.give_if(given[0] == status++, glue_.text(text));
        }
      };
      list(general, kOk);
      list(statuses_.messages(), kFirstProgramStatus);
      glue_.give(glue_.text("unknown status"));
    });
  }

  Glue& glue_;
  const Library& library_;
  const runtime::Signature& signature_;
  ProgramStatuses statuses_;
  Launches launches_;
  Word choose_;
  Core core_;
};

}  // namespace

Core define_core(Glue& glue, const Library& library) { return CoreBuilder(glue, library).build(); }

int64_t default_bits(const Parameter& input) {
  int64_t bits = 0;
  if (input.type.is_float()) {
    runtime::store_real(input.type, &bits, input.default_value->real);
  } else {
    runtime::store_integer(input.type, &bits, input.default_value->integer);
  }
  return bits;
}

std::vector<size_t> separate_outputs(const runtime::Signature& signature) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (!signature.outputs[i].updated_input) positions.push_back(i);
  }
  return positions;
}

std::string type_text(const Parameter& parameter) {
  std::vector<std::string> dims;
  for (const ir::Expr& dim : parameter.shape) dims.push_back(ir::to_string(dim));
  return fmt::format("{}[{}]", parameter.dtype, fmt::join(dims, ", "));
}

}  // namespace einforge::aot
