#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "aot/interfaces.h"
#include "aot/launches.h"
#include "aot/statuses.h"
#include "driver/version.h"
#include "ir/print.h"

namespace einforge::aot {
namespace {

using codegen::Glue;
using codegen::Word;
using codegen::Words;
using runtime::Parameter;

/// What all libraries share is defined once, so that their headers can be included together.
constexpr std::string_view kHeader = R"({mark} {version}. Link with -lm.
// The library has code for: {variants}.
#ifndef EINFORGE_LIBRARY_{name}_H
#define EINFORGE_LIBRARY_{name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef EINFORGE_EXPORT_TYPES
#define EINFORGE_EXPORT_TYPES

// A status of EINFORGE_FIRST_PROGRAM_ERROR or more is a failed requirement or index check.
enum {{
{statuses}  EINFORGE_FIRST_PROGRAM_ERROR = {first_program_status}
}};

typedef void (*einforge_task)(void* data, int64_t worker);

typedef struct einforge_threads {{
  int64_t workers;  // From 1 to {most_workers}.
  // Calls task(data, i) once for each i from 0 to count - 1, in any order and on any threads, and
  // returns when all have returned. count is at most `workers`.
  void (*parallel_for)(void* context, int64_t count, einforge_task task, void* data);
  void* context;
}} einforge_threads;

#endif

// Returns a status. Tensors are dense, in row-major order. Nothing that is written may overlap
// another argument. Any number of threads may call this at once, each with its own workspace.
int {name}_run(
{parameters}    void* workspace,  // Of any alignment. Its contents do not matter.
    int64_t workspace_bytes,
    const einforge_threads* threads);  // NULL uses only the calling thread.

// The bytes of workspace that a run needs, or minus a status.
int64_t {name}_workspace_size({sizes}int64_t workers);

// Writes the dimensions of an output, and returns a status. Outputs are counted from 0: {outputs}.
int {name}_output_shape({sizes}int64_t output, int64_t* dimensions);

// A sentence for a status. It is never NULL.
const char* {name}_error(int status);

// The code that this CPU runs, or NULL if it can run none.
const char* {name}_variant(void);

#ifdef __cplusplus
}}
#endif

#endif
)";

std::string c_type(ir::Type type) {
  if (type.code == ir::TypeCode::Opaque) return "void";
  if (type.is_half()) return "uint16_t";
  if (type.is_float()) return type.bits == 32 ? "float" : "double";
  return ir::to_string(type) + "_t";
}

/// The role keeps a name from being a keyword or a macro. Not every compiler takes Unicode.
std::string c_name(std::string_view role, const std::string& name, size_t position) {
  const bool is_ascii = std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
  return is_ascii ? fmt::format("{}_{}", role, name) : fmt::format("{}{}", role, position);
}

std::string tensor_parameters(const runtime::Signature& signature) {
  std::string text;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Parameter& input = signature.inputs[i];
    std::string note = input.updated ? ", updated in place" : "";
    if (input.default_value) note = ", or NULL for " + ir::to_string(input.default_value);
    text += fmt::format("    {}{}* {},  // {}{}.\n", input.updated ? "" : "const ",
                        c_type(input.type), c_name("in", input.name, i), type_text(input), note);
  }
  for (const size_t i : separate_outputs(signature)) {
    const Parameter& output = signature.outputs[i];
    text += fmt::format("    {}* {},  // {}.\n", c_type(output.type), c_name("out", output.name, i),
                        type_text(output));
  }
  return text;
}

}  // namespace

std::string c_header(const Library& library) {
  const runtime::Signature& signature = library.signature;
  std::string parameters = tensor_parameters(signature);
  std::string sizes;
  for (size_t i = 0; i < signature.sizes.size(); ++i) {
    const std::string declaration = "int64_t " + c_name("size", signature.sizes[i]->name, i);
    parameters += fmt::format("    {},\n", declaration);
    sizes += declaration + ", ";
  }
  std::string statuses;
  for (size_t i = 0; i < kStatusNames.size(); ++i) {
    statuses += fmt::format("  EINFORGE_{} = {},\n", kStatusNames[i], i);
  }
  std::vector<std::string> variants;
  for (const Variant& variant : library.variants) variants.push_back(variant.name);
  std::vector<std::string> outputs;
  for (const Parameter& output : signature.outputs) outputs.push_back(output.name);
  using fmt::arg;
  return fmt::format(fmt::runtime(kHeader), arg("mark", kHeaderMark), arg("name", library.name),
                     arg("version", driver::version()), arg("statuses", statuses),
                     arg("variants", fmt::to_string(fmt::join(variants, ", "))),
                     arg("outputs", fmt::to_string(fmt::join(outputs, ", "))),
                     arg("first_program_status", kFirstProgramStatus), arg("sizes", sizes),
                     arg("most_workers", kMostWorkers), arg("parameters", parameters));
}

void define_c_interface(Glue& glue, const Library& library, const Core& core) {
  const runtime::Signature& signature = library.signature;
  const size_t inputs = signature.inputs.size();
  const size_t sizes = signature.sizes.size();
  const std::vector<size_t> outputs = separate_outputs(signature);
  const auto array_of_sizes = [&](Words given) {
    return glue.local(std::vector(given.begin(), given.begin() + static_cast<int64_t>(sizes)));
  };
  const auto define = [&](std::string_view name, size_t parameters, const Glue::Body& body) {
    glue.exported_function(fmt::format("{}_{}", library.name, name), parameters, body);
  };

  define("run", inputs + outputs.size() + sizes + 3, [&](Words given) {
    std::vector<Word> arguments(inputs + signature.outputs.size());
    for (size_t i = 0; i < inputs; ++i) {
      arguments[i] = given[i];
      if (!signature.inputs[i].default_value) continue;
      const Word fallback = glue.local(std::vector<Word>{default_bits(signature.inputs[i])});
      arguments[i] = glue.select(given[i], given[i], fallback);
    }
    for (size_t i = 0; i < outputs.size(); ++i) arguments[inputs + outputs[i]] = given[inputs + i];
    const Words last = given.last(3);
    glue.give(
        glue.call(core.run, {glue.local(arguments), array_of_sizes(given.last(sizes + 3)), last[0],
                             last[1], last[2], glue.local(std::vector<Word>(kFaultWords))}));
  });
  define("workspace_size", sizes + 1, [&](Words given) {
    glue.give(glue.call(core.measure, {array_of_sizes(given), given.back()}));
  });
  define("output_shape", sizes + 2, [&](Words given) {
    const Word output = given[sizes];
    glue.give_if((output < 0) | (output >= std::ssize(signature.outputs)), kBadOutput);
    glue.give_if(given.back() == 0, kBadPointer);
    glue.give(glue.call(core.shape, {array_of_sizes(given), output, given.back()}));
  });
  define("error", 1,
         [&](Words given) { glue.give(glue.call(core.message, {glue.from_int(given[0])})); });
  define("variant", 0, [&](Words) { glue.give(glue.call(core.variant, {})); });
}

}  // namespace einforge::aot
