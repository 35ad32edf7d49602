#include "frontend/program_json.h"

#include <fmt/ranges.h>

#include "support/text.h"

namespace einforge::frontend {
namespace {

Json to_json(const std::vector<Declaration>& declarations) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : declarations) {
    std::vector<std::string> dims;
    for (const auto& [size, label] : shape) {
      dims.push_back(fmt::format("{}{}{}", label, label.empty() ? "" : ":", size));
    }
    list.push_back({{"name", name}, {"type", fmt::format("{}[{}]", dtype, fmt::join(dims, ", "))}});
  }
  return list;
}

std::vector<Declaration> declarations(const Json& fields, const char* name) {
  std::vector<Declaration> list;
  for (const Json& item : json_field<std::vector<Json>>(fields, name)) {
    list.push_back(parse_declaration(json_field<std::string>(item, "name"),
                                     json_field<std::string>(item, "type")));
  }
  return list;
}

}  // namespace

Json to_json(const EinsumProgram& program) {
  Json fields{{"program", decode_text(program.text)},
              {"inputs", to_json(program.inputs)},
              {"constants", to_json(program.constants)},
              {"outputs", program.outputs}};
  if (!program.gradients.empty()) fields["gradients"] = program.gradients;
  if (program.updates_results) fields["updates_results"] = true;
  return fields;
}

EinsumProgram program_from_json(const Json& fields) {
  return {.text = json_field<std::string>(fields, "program"),
          .inputs = declarations(fields, "inputs"),
          .constants = declarations(fields, "constants"),
          .outputs = json_field<std::vector<std::string>>(fields, "outputs"),
          .gradients = json_field<std::vector<std::vector<int>>>(fields, "gradients", {}),
          .updates_results = json_field(fields, "updates_results", false)};
}

}  // namespace einforge::frontend
