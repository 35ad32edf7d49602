#include "cli/source_writer.h"

#include <fmt/ranges.h>

#include <sstream>

#include "cli/antares_tuning.h"
#include "cli/output.h"
#include "cli/subject.h"
#include "codegen/source/text.h"
#include "driver/source.h"
#include "frontend/envelope_text.h"
#include "graph/externs.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace einforge::cli {

using codegen::source::comment_text;

SourceWriter::SourceWriter(const Program& program, const Target& target)
    : globals_(globals_of(program.graph)),
      header_{std::string(name_of(target.backend)),
              comment_text(target.variables.device_name.text().value_or("default")),
              {},
              frontend::on_one_line(*program.compute_v1, program.graph.defines),
              values_of(target.variables)} {
  const Variable& format = target.variables.format;
  if (!format.on_or(false)) return;
  formatter_ = find_program({"clang-format"});
  if (!formatter_) {
    fail("{} needs clang-format on the PATH (on Debian, `apt install clang-format`)",
         format.spelling());
  }
}

std::string SourceWriter::formatted(const std::string& source) const {
  if (!formatter_) return source;
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "kernel.cpp";
  write_file(path, source);
  // Programs read the comments, so they must stay whole.
  const Finished finished = run_program(
      {*formatter_, "-i",
       "--style={BasedOnStyle: LLVM, ReflowComments: false, SortIncludes: false}", path});
  if (finished.status != 0) fail("clang-format failed: {}", trim(finished.output));
  return read_file(path, 16 * source.size());
}

std::string SourceWriter::text_of(const driver::Blueprint& blueprint) const {
  Header header = header_;
  if (blueprint.hint) {
    header.config = config_text(blueprint.variants.size() > 1
                                    ? *blueprint.hint
                                    : plan::to_json(blueprint.variants.front().planned.plan));
  }
  const std::string source = driver::print_source(blueprint);
  const size_t after_globals = source.find('\n') + 1;
  return with_header(globals_, header, formatted(source.substr(after_globals)));
}

std::string SourceWriter::text_of(const driver::Compiled& compiled) const {
  if (has_source(compiled)) return text_of(*compiled.blueprint);
  std::string comments;
  std::istringstream lines(compiled.report.explanation);
  for (std::string line; std::getline(lines, line);) comments += "// " + comment_text(line) + "\n";
  return with_header(globals_, header_, comments);
}

bool has_source(const driver::Compiled& compiled) {
  return compiled.blueprint && !graph::extern_called_by(compiled.blueprint->graph);
}

std::optional<std::string> values_of(const Variables& variables) {
  const auto text = variables.values.text();
  if (!text) return std::nullopt;
  return comment_text(fmt::to_string(fmt::join(split_at_commas(*text), ",")));
}

std::string_view name_of(const driver::Backend& backend) {
  const std::string_view name = backend.name;
  return name.substr(0, name.find(':'));
}

}  // namespace einforge::cli
