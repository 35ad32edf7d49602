#pragma once

// The threads and the workspace of a shared library, whose caller gives it neither.

#include "codegen/glue.h"

namespace einforge::aot {

struct Resources {
  /// (threads*): fills in an `einforge_threads` that uses libgomp, or one worker if there is none.
  codegen::Word find_threads;
  /// (bytes) -> a block of at least that many, or null.
  codegen::Word borrow;
  /// (block)
  codegen::Word give_back;
};

Resources define_resources(codegen::Glue& glue);

}  // namespace einforge::aot
