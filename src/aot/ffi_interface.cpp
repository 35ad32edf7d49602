#include <dlpack/dlpack.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "aot/interfaces.h"
#include "aot/launches.h"
#include "aot/resources.h"
#include "aot/statuses.h"
#include "runtime/binding.h"
#include "runtime/dtype.h"

namespace einforge::aot {
namespace {

using codegen::at;
using codegen::Glue;
using codegen::kWordBytes;
using codegen::Word;
using codegen::Words;
using runtime::Parameter;

// TVM-FFI's stable C ABI. Its headers are not needed to build einforge without Python.
enum TypeIndex : uint8_t { kNone, kInt, kBool, kFloat, kTensorPointer = 7, kTensorObject = 70 };
constexpr int64_t kAnyBytes = 16;
constexpr int64_t kPayloadOffset = 8;
constexpr int64_t kObjectHeaderBytes = 24;

constexpr int64_t kMessageBytes = 1024;

bool is_scalar(const Parameter& parameter) {
  const ir::Exprs& shape = parameter.shape;
  return shape.empty() || (shape.size() == 1 && ir::is_const(shape[0], 1));
}

/// (DLTensor*) -> whether it is row-major without gaps. An empty one is.
Word define_is_dense(Glue& glue) {
  return glue.function("is_dense", 1, [&](Words given) {
    const Word strides = glue.load(given[0] + offsetof(DLTensor, strides));
    glue.give_if(strides == 0, 1);
    const Word shape = glue.load(given[0] + offsetof(DLTensor, shape));
    const Word rank = glue.load(given[0] + offsetof(DLTensor, ndim), 4);
    glue.repeat(rank, [&](Word d) { glue.give_if(glue.load(at(shape, d)) == 0, 1); });
    const Word inner = glue.local(std::vector<Word>{1});
    glue.repeat(rank, [&](Word i) {
      const Word extent = glue.load(at(shape, rank - 1 - i));
      glue.give_if((extent != 1) & (glue.load(at(strides, rank - 1 - i)) != glue.load(inner)), 0);
      glue.store(inner, glue.load(inner) * extent);
    });
    glue.give(1);
  });
}

/// (DLTensor*, text*): writes "float32[48, 24]", in at most kMessageBytes.
Word define_describe(Glue& glue) {
  return glue.function("describe", 2, [&](Words given) {
    const Word used = glue.local(std::vector<Word>{0});
    const auto append = [&](const char* format, std::vector<Word> values) {
      const Word before = glue.load(used);
      values.insert(values.begin(), {given[1] + before, kMessageBytes - before, glue.text(format)});
      const Word added = glue.from_int(glue.call_variadic(glue.import("snprintf"), 3, values));
      glue.store(used, min(before + added, kMessageBytes - 1));
    };
    const Word dtype = given[0] + offsetof(DLTensor, dtype);
    const Word code = glue.load(dtype + offsetof(DLDataType, code), 1);
    const Word lanes = glue.load(dtype + offsetof(DLDataType, lanes), 2);
    Word kind = glue.text("a type of width ");
    for (const auto& [known, name] : {std::pair<int, const char*>(kDLInt, "int"),
                                      {kDLUInt, "uint"},
                                      {kDLFloat, "float"},
                                      {kDLBfloat, "bfloat"},
                                      {kDLComplex, "complex"},
                                      {runtime::kDLPackBool.code, "bool"}}) {
      kind = glue.select(code == known, glue.text(name), kind);
    }
    append("%s", {kind});
    glue.when(code != runtime::kDLPackBool.code,
              [&] { append("%lld", {glue.load(dtype + offsetof(DLDataType, bits), 1) & 0xff}); });
    glue.when(lanes != 1, [&] { append("x%lld", {lanes}); });
    append("[", {});
    glue.repeat(glue.load(given[0] + offsetof(DLTensor, ndim), 4), [&](Word d) {
      const Word extent = glue.load(at(glue.load(given[0] + offsetof(DLTensor, shape)), d));
      append("%s%lld", {glue.select(d == 0, glue.text(""), glue.text(", ")), extent});
    });
    append("]", {});
  });
}

/// The body of the entry point. Its arguments are the inputs and the outputs, and then perhaps the
/// `alter` scalars and the named sizes that no input's shape gives.
class Entry {
 public:
  Entry(Glue& glue, const Library& library, const Core& core, Word values, Word count)
      : glue_(glue),
        signature_(library.signature),
        core_(core),
        values_(values),
        count_(count),
        outputs_(separate_outputs(signature_)),
        is_dense_(define_is_dense(glue)),
        describe_(define_describe(glue)),
        message_(glue.local(kMessageBytes / kWordBytes)),
        description_(glue.local(kMessageBytes / kWordBytes)),
        arguments_(glue.local(signature_.inputs.size() + signature_.outputs.size())),
        sizes_(signature_.sizes.size()) {}

  void emit(const Resources& resources) {
    glue_.when(glue_.call(core_.variant, {}) == 0, [&] {
      raise("RuntimeError", "%s", {glue_.call(core_.message, {kUnsupportedCpu})});
    });
    const std::vector<size_t> free_sizes = sizes_without_a_shape();
    check_count(free_sizes);
    const size_t positional = signature_.positional();
    int64_t next = 0;
    for (size_t i = 0; i < positional; ++i) bind_input(i, any_at(next++));
    const int64_t first_output = std::exchange(next, next + std::ssize(outputs_));
    for (size_t i = positional; i < signature_.inputs.size(); ++i) {
      const Word fallback = glue_.local(std::vector<Word>{default_bits(signature_.inputs[i])});
      glue_.store(argument(i), fallback);
      if_given(next++, [&](Word any) { bind_input(i, any); });
    }
    for (const size_t i : free_sizes) bind_size(i, next++);

    std::vector<Word> values;
    for (const auto& size : sizes_) values.push_back(size.value());
    const Word sizes = glue_.local(values);
    refuse_sizes_on(glue_.call(core_.shape, {sizes, -1, 0}));
    for (int64_t i = 0; i < std::ssize(outputs_); ++i) {
      bind_output(outputs_[i], any_at(first_output + i), values);
    }
    run(resources, sizes);
  }

 private:
  [[nodiscard]] Word any_at(int64_t position) const { return values_ + (position * kAnyBytes); }
  Word type_of(Word any) { return glue_.load(any, 4); }
  Word is_whole(Word any) { return (type_of(any) == kInt) | (type_of(any) == kBool); }
  Word payload_of(Word any) { return glue_.load(any + kPayloadOffset); }
  [[nodiscard]] Word argument(size_t position) const {
    return at(arguments_, static_cast<int64_t>(position));
  }

  void if_given(int64_t position, const std::function<void(Word any)>& body) {
    const Word any = any_at(position);
    glue_.when(count_ > position, [&] { glue_.when(type_of(any) != kNone, [&] { body(any); }); });
  }

  /// Only the program's names, which have no percent signs, may be part of `format`.
  void raise(const char* kind, const std::string& format, std::vector<Word> values = {}) {
    values.insert(values.begin(), {message_, kMessageBytes, glue_.text(format)});
    glue_.call_variadic(glue_.import("snprintf"), 3, values);
    glue_.call(glue_.import("TVMFFIErrorSetRaisedFromCStr"), {glue_.text(kind), message_});
    glue_.give(-1);
  }

  [[nodiscard]] std::vector<size_t> sizes_without_a_shape() const {
    std::vector<size_t> positions;
    for (size_t i = 0; i < signature_.sizes.size(); ++i) {
      const auto has_it = [&](const Parameter& input) {
        return std::ranges::find(input.shape, signature_.sizes[i]) != input.shape.end();
      };
      if (std::ranges::none_of(signature_.inputs, has_it)) positions.push_back(i);
    }
    return positions;
  }

  void check_count(const std::vector<size_t>& free_sizes) {
    std::vector<std::string> needed;
    std::vector<std::string> optional;
    for (const Parameter& input : signature_.inputs) {
      (input.default_value ? optional : needed).push_back(input.name);
    }
    for (const size_t i : outputs_) needed.push_back(signature_.outputs[i].name);
    for (const size_t i : free_sizes) optional.push_back(signature_.sizes[i]->name);
    const int64_t least = std::ssize(needed);
    glue_.when((count_ < least) | (count_ > least + std::ssize(optional)), [&] {
      raise("TypeError",
            fmt::format("expected the arguments ({}){}{}, but got %lld", fmt::join(needed, ", "),
                        optional.empty() ? "" : " and optionally ", fmt::join(optional, ", ")),
            {count_});
    });
  }

  Word accepts(const Parameter& parameter, Word dtype, bool is_written) {
    if (parameter.type.code == ir::TypeCode::Opaque) {
      const Word bits = glue_.load(dtype + offsetof(DLDataType, bits), 1) & 0xff;
      return bits * glue_.load(dtype + offsetof(DLDataType, lanes), 2) == parameter.type.bits;
    }
    Word is_accepted = 0;
    for (const DLDataType other : {runtime::to_dlpack(parameter.type), runtime::kDLPackBool}) {
      if (!runtime::accepts_dtype(parameter, other, is_written)) continue;
      is_accepted = is_accepted | (glue_.load(dtype, 4) == std::bit_cast<int32_t>(other));
    }
    return is_accepted;
  }

  /// Gives the address of the elements. `expected` gets each dimension's number and extent, and
  /// gives the extent that it should have.
  Word bind_tensor(const std::string& title, const Parameter& parameter, Word any, bool is_written,
                   const std::function<Word(size_t, Word)>& expected) {
    const std::string prefix = fmt::format("{}: expected {}", title, type_text(parameter));
    const Word is_object = type_of(any) == kTensorObject;
    glue_.when((is_object | (type_of(any) == kTensorPointer)) == 0,
               [&] { raise("TypeError", prefix + ", got something that is not a tensor"); });
    const Word tensor = payload_of(any) + (is_object * kObjectHeaderBytes);
    const auto refuse_if = [&](Word wrong, const char* kind, const std::string& note,
                               const std::vector<Word>& values = {}) {
      glue_.when(wrong, [&] {
        glue_.call(describe_, {tensor, description_});
        std::vector<Word> all{description_};
        all.insert(all.end(), values.begin(), values.end());
        raise(kind, prefix + ", got %s" + note, all);
      });
    };
    const Word device = glue_.load(tensor + offsetof(DLTensor, device), 4);
    refuse_if((device != kDLCPU) & (device != kDLCUDAHost), "ValueError", ", not on the CPU");
    refuse_if(accepts(parameter, tensor + offsetof(DLTensor, dtype), is_written) == 0, "TypeError",
              "");
    const Word rank = glue_.load(tensor + offsetof(DLTensor, ndim), 4);
    const Word shape = glue_.load(tensor + offsetof(DLTensor, shape));
    if (is_scalar(parameter)) {
      refuse_if(rank > 1, "ValueError", "");
      glue_.when(rank == 1, [&] { refuse_if(glue_.load(shape) != 1, "ValueError", ""); });
    } else {
      refuse_if(rank != std::ssize(parameter.shape), "ValueError", "");
      for (size_t d = 0; d < parameter.shape.size(); ++d) {
        const Word extent = glue_.load(at(shape, static_cast<int64_t>(d)));
        const Word wanted = expected(d, extent);
        refuse_if(extent != wanted, "ValueError",
                  fmt::format(", whose dimension {} should be %lld", d), {wanted});
      }
    }
    refuse_if(glue_.call(is_dense_, {tensor}) == 0, "ValueError",
              " with strides that are not dense: pass a contiguous copy");
    return glue_.load(tensor + offsetof(DLTensor, data)) +
           glue_.load(tensor + offsetof(DLTensor, byte_offset));
  }

  /// Gives the address of the number, as an element of the input's type.
  Word bind_number(const std::string& title, const Parameter& input, Word any) {
    const ir::Expr word = ir::var("number");
    const ir::Expr whole = ir::cast(ir::kInt64, word);
    const Word payload = payload_of(any);
    const auto value_of = [&](const ir::Expr& e) {
      return glue_.evaluate(e, {word}, {&payload, 1}).value;
    };
    const ir::Type type = input.type;
    if (type.is_float()) {
      const auto bits_of = [&](const ir::Expr& e) {
        return value_of(ir::bitcast(type.with_code(ir::TypeCode::UInt), ir::cast(type, e)));
      };
      const Word from_whole = bits_of(ir::cast(ir::kFloat64, whole));
      const Word from_real = bits_of(ir::bitcast(ir::kFloat64, whole));
      return glue_.local(std::vector{glue_.select(is_whole(any), from_whole, from_real)});
    }
    const std::string prefix = fmt::format("{}: expected {}, got ", title, input.dtype);
    glue_.when(is_whole(any) == 0, [&] { raise("TypeError", prefix + "a float"); });
    const Word changes = value_of(ir::cast(type, whole)) != payload;
    glue_.when(type.is_signed() ? changes : changes | (payload < 0),
               [&] { raise("ValueError", prefix + "%lld, which is out of its range", {payload}); });
    return glue_.local(std::vector{payload});
  }

  void bind_input(size_t position, Word any) {
    const Parameter& input = signature_.inputs[position];
    const std::string title = fmt::format("input '{}'", input.name);
    const auto as_tensor = [&] {
      const auto expected = [&](size_t d, Word extent) -> Word {
        if (const auto fixed = ir::as_int(input.shape[d])) return *fixed;
        const auto found = std::ranges::find(signature_.sizes, input.shape[d]);
        std::optional<Word>& size = sizes_[found - signature_.sizes.begin()];
        if (!size) size = extent;
        return *size;
      };
      glue_.store(argument(position), bind_tensor(title, input, any, input.updated, expected));
    };
    if (!is_scalar(input) || input.updated || input.type.code == ir::TypeCode::Opaque) {
      as_tensor();
      return;
    }
    const Word is_number = is_whole(any) | (type_of(any) == kFloat);
    glue_.when(is_number, [&] { glue_.store(argument(position), bind_number(title, input, any)); });
    glue_.when(is_number == 0, as_tensor);
  }

  void bind_size(size_t number, int64_t position) {
    const Word size = glue_.local(std::vector<Word>{signature_.default_sizes[number]});
    if_given(position, [&](Word any) {
      glue_.when(is_whole(any) == 0, [&] {
        raise("TypeError",
              fmt::format("size '{}': expected a whole number", signature_.sizes[number]->name));
      });
      glue_.store(size, payload_of(any));
    });
    sizes_[number] = glue_.load(size);
  }

  void bind_output(size_t position, Word any, Words sizes) {
    const Parameter& output = signature_.outputs[position];
    const auto expected = [&](size_t d, Word) {
      return glue_.evaluate(output.shape[d], signature_.sizes, sizes).value;
    };
    glue_.store(argument(signature_.inputs.size() + position),
                bind_tensor(fmt::format("output '{}'", output.name), output, any, true, expected));
  }

  void refuse_sizes_on(Word status) {
    glue_.when(status, [&] {
      std::vector<std::string> parts;
      std::vector<Word> values{glue_.call(core_.message, {status})};
      for (size_t i = 0; i < sizes_.size(); ++i) {
        parts.push_back(signature_.sizes[i]->name + "=%lld");
        values.push_back(sizes_[i].value());
      }
      raise("ValueError",
            parts.empty() ? "%s" : fmt::format("%s (with {})", fmt::join(parts, ", ")), values);
    });
  }

  void run(const Resources& resources, Word sizes) {
    const Word threads = glue_.local({0, 0, 0});
    glue_.call(resources.find_threads, {threads});
    const Word bytes = glue_.call(core_.measure, {sizes, glue_.load(at(threads, kWorkers))});
    refuse_sizes_on(max(0 - bytes, 0));
    const Word workspace = glue_.call(resources.borrow, {bytes});
    glue_.when(workspace == 0, [&] {
      raise("MemoryError", "out of memory: the kernel needs a block of %lld bytes", {bytes});
    });
    const Word fault = glue_.local(std::vector<Word>(kFaultWords));
    const Word status =
        glue_.call(core_.run, {arguments_, sizes, workspace, bytes, threads, fault});
    glue_.call(resources.give_back, {workspace});
    glue_.give_if(status == kOk, 0);
    const Word message = glue_.call(core_.message, {status});
    glue_.when(glue_.load(at(fault, kFaultIsSet)), [&] {
      raise("IndexError", "%s (index %lld, extent %lld)",
            {message, glue_.load(at(fault, kFaultIndex)), glue_.load(at(fault, kFaultExtent))});
    });
    raise("ValueError", "%s", {message});
  }

  Glue& glue_;
  const runtime::Signature& signature_;
  const Core& core_;
  Word values_, count_;
  std::vector<size_t> outputs_;
  Word is_dense_, describe_;
  Word message_, description_;  ///< Room for text.
  Word arguments_;
  std::vector<std::optional<Word>> sizes_;  ///< Each is set by the first shape that has it.
};

}  // namespace

void define_ffi_interface(Glue& glue, const Library& library, const Core& core) {
  const Resources resources = define_resources(glue);
  const Word entry = glue.function("entry", 2, [&](Words given) {
    Entry(glue, library, core, given[0], glue.from_int(given[1])).emit(resources);
  });
  const auto forward = [&](Words given) { glue.give(glue.call(entry, {given[1], given[2]})); };
  glue.exported_function("__tvm_ffi_main", 4, forward);
  if (library.name != "main") glue.exported_function("__tvm_ffi_" + library.name, 4, forward);
}

}  // namespace einforge::aot
