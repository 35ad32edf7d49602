#pragma once

// All that it takes to build a kernel again, in terms that do not change with the compiler.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "aot/originals.h"
#include "driver/compile.h"
#include "frontend/einsum.h"
#include "support/machine.h"

namespace einforge::aot {

/// A plan, and where it is a good one.
struct Advice {
  std::string plan;  ///< A plan or a dispatch table, as JSON.
  std::string isa;   ///< Empty if it is for any machine.
  int threads = 0;

  /// A table names its own machines; a plan is taken to be for `machine`.
  static Advice made_for(const Machine& machine, std::string plan);
  [[nodiscard]] bool suits(const Machine& machine) const;
};

struct Recipe {
  frontend::EinsumProgram program;
  Originals constants;
  std::string backend = "cpu";
  std::optional<int> threads;  ///< Overrides the default. It is not saved.
  std::optional<Advice> advice;
};

/// A compiled kernel that can be saved.
struct Artifact {
  std::shared_ptr<const driver::Compiled> compiled;
  Recipe recipe;
  const driver::Backend* backend = nullptr;  ///< With its device, which a recipe leaves out.
};

/// Compiles `job`, whose Graph was made from `program`.
Artifact build(frontend::EinsumProgram program, const driver::Backend& backend,
               const driver::Job& job);

/// Compiles a saved kernel for this machine.
Artifact load(const std::filesystem::path& path);

}  // namespace einforge::aot
