#include "parsers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "cli/kernel_file.h"
#include "cli/npy.h"
#include "cli/program.h"
#include "codegen/host.h"
#include "driver/pipeline.h"
#include "driver/table.h"
#include "frontend/tvmscript/parse.h"
#include "graph/optimize.h"
#include "ir/script.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::fuzz {
namespace {

const Machine& machine() {
  static const Machine avx2 = [] {
    Machine made = codegen::baseline_machine("avx2");
    made.threads = 2;
    return made;
  }();
  return avx2;
}

graph::Graph graph_of(std::string_view text) {
  frontend::EinsumProgram program{std::string(text)};
  for (const auto& [name, type] : {std::pair("a", "float32[n:24, 40]"),
                                   {"b", "float32[40, 56]"},
                                   {"h", "float16[40]"},
                                   {"p", "int32[9]"},
                                   {"u", "uint8[40, 8]"}}) {
    program.inputs.push_back(frontend::parse_declaration(name, type));
  }
  return frontend::build_graph(program);
}

/// What the front end accepts, the planner has to take too.
void read_einsum(std::string_view bytes) { driver::plan_graph(graph_of(bytes), machine(), {}); }

void read_compute_v1(std::string_view bytes) { cli::read_compute_v1(std::string(bytes), {}); }

void read_tvmscript(std::string_view bytes) {
  for (const ir::PrimFunc& function : frontend::parse_script(bytes).functions)
    ir::to_script(function);
}

void read_npy(std::string_view bytes) {
  static const int file = memfd_create("npy", 0);
  ensure(
      ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
      "a file in memory can be written");
  cli::read_npy(fmt::format("/proc/self/fd/{}", file));
}

void read_source(std::string_view bytes) { cli::parse_kernel_file(bytes, "kernel.cpp"); }

void read_plan(std::string_view bytes) {
  static const graph::Graph optimized = [] {
    graph::Graph graph =
        graph_of("t[M, N] +=! a[M, K] * b[K, N]; m[M] >=! t[M, N]; y[M, N] = exp(t[M, N] - m[M])");
    graph::optimize(graph);
    return graph;
  }();
  const std::string text(bytes);
  if (driver::is_table(text)) {
    driver::table_from_json(text);
  } else {
    driver::follow_plan(optimized, machine(), text);
  }
}

}  // namespace

bool Parser::accepts(std::string_view bytes) const {
  const WarningCollector ignored;
  try {
    read(bytes);
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

std::span<const Parser> parsers() {
  static constexpr auto kParsers = std::to_array<Parser>({{"einsum", read_einsum},
                                                          {"compute_v1", read_compute_v1},
                                                          {"tvmscript", read_tvmscript},
                                                          {"npy", read_npy},
                                                          {"source", read_source},
                                                          {"plan", read_plan}});
  return kParsers;
}

}  // namespace einforge::fuzz
