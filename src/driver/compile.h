#pragma once

// A Graph in, a kernel out.

#include <memory>
#include <utility>

#include "driver/backend.h"
#include "runtime/kernel.h"

namespace einforge::driver {

struct Compiled {
  Compiled(runtime::Signature signature, Built built)
      : kernel(std::move(signature), std::move(built.executable)),
        report(std::move(built.report)) {}

  runtime::Kernel kernel;
  Report report;
};

runtime::Signature signature_of(const graph::Graph& graph);

std::shared_ptr<const Compiled> compile(const Backend& backend, const Job& job);

}  // namespace einforge::driver
