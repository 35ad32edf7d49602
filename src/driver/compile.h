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
        report(std::move(built.report)),
        blueprint(std::move(built.blueprint)) {}

  runtime::Kernel kernel;
  Report report;
  std::shared_ptr<const Blueprint> blueprint;  ///< The interpreter has none.
};

runtime::Signature signature_of(const graph::Graph& graph);

/// With what the backend itself decides.
Job job_for(const Backend& backend, Job job);

std::shared_ptr<const Compiled> compile(const Backend& backend, const Job& job);

}  // namespace einforge::driver
