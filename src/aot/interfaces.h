#pragma once

// What an exported library shows to its callers. docs/export.md describes both.

#include <string>
#include <string_view>

#include "aot/core.h"

namespace einforge::aot {

/// How every header that c_header() makes begins.
inline constexpr std::string_view kHeaderMark = "// Made by einforge";

void define_c_interface(codegen::Glue& glue, const Library& library, const Core& core);
std::string c_header(const Library& library);

void define_ffi_interface(codegen::Glue& glue, const Library& library, const Core& core);

}  // namespace einforge::aot
