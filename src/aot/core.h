#pragma once

// The private functions of an exported library, on which its C and TVM-FFI interfaces rest.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "aot/library.h"
#include "codegen/glue.h"

namespace einforge::aot {

/// `sizes` follows Signature::sizes. `arguments` has the address of each input and then of each
/// output, all dense; that of an output which is an updated input is not used.
struct Core {
  /// () -> the name of the variant that this CPU runs, or null.
  codegen::Word variant;
  /// (sizes*, output, dimensions*) -> status. An output of -1 only checks the sizes.
  codegen::Word shape;
  /// (sizes*, workers) -> the bytes of workspace, or minus a status.
  codegen::Word measure;
  /// (arguments*, sizes*, workspace, its bytes, threads*, fault*) -> status.
  codegen::Word run;
  /// (status) -> a sentence.
  codegen::Word message;
};

Core define_core(codegen::Glue& glue, const Library& library);

/// What stands in for an `alter` scalar that is not given: a word with its bytes.
int64_t default_bits(const runtime::Parameter& input);

/// The positions in Signature::outputs of those that need memory of their own.
std::vector<size_t> separate_outputs(const runtime::Signature& signature);

/// "float32[rows, 24]".
std::string type_text(const runtime::Parameter& parameter);

}  // namespace einforge::aot
