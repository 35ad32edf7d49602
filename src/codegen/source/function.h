#pragma once

#include <string>
#include <vector>

#include "codegen/source/prelude.h"
#include "ir/program.h"

namespace einforge::codegen::source {

/// A function that takes a pointer for each buffer, then the scalars, then the first task and the
/// end of the tasks. If it has checks, it also takes `int64_t* fault` and returns a status, both as
/// an ir::NativeFunction does, with the positions of `messages`. Otherwise it returns nothing.
std::string print_function(Prelude& prelude, const ir::Function& function, const std::string& name,
                           const std::vector<std::string>& messages);

/// Follows function.buffers.
std::vector<bool> written_buffers(const ir::Function& function);

/// The type of the pointer that print_function takes for a buffer.
std::string pointer_type(Prelude& prelude, const ir::Buffer& buffer, bool is_written);

}  // namespace einforge::codegen::source
