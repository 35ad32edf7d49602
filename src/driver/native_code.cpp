#include "driver/native_code.h"

#include <utility>

#include "codegen/native.h"
#include "driver/code_cache.h"
#include "driver/source.h"
#include "support/error.h"
#include "support/log.h"
#include "support/settings.h"

namespace einforge::driver {
namespace {

std::string object_code(const std::vector<ir::Function>& functions, const Machine& machine) {
  const auto root = settings::cache_dir();
  if (!root) return codegen::compile_object(functions, machine);
  const CodeCache cache(*root);
  std::string key;
  {
    const PassTimer timer("look in the cache");
    key = CodeCache::key(functions, machine);
    if (auto object = cache.load(key)) {
      inform("cache: found " + key);
      return std::move(*object);
    }
  }
  std::string object = codegen::compile_object(functions, machine);
  inform("cache: compiled " + key);
  const PassTimer timer("store in the cache");
  cache.store(key, object);
  return object;
}

}  // namespace

runtime::NativeProgram compile_module(const Blueprint& blueprint, const ir::Module& module,
                                      lower::ArgumentLayout layout) {
  if (!blueprint.graph.defines.empty()) return compile_through_source(blueprint, module, layout);
  ir::Program program = lower::lower(module, blueprint.machine, layout);
  if (program.functions.empty()) return {std::move(program)};
  const auto code =
      std::make_shared<codegen::LoadedObject>(object_code(program.functions, blueprint.machine));
  return bind_functions(std::move(program), code);
}

}  // namespace einforge::driver
