#include "driver/source.h"

#include "support/error.h"

namespace einforge::driver {

std::string print_source(const Blueprint&) { fail("PLACEHOLDER"); }

runtime::NativeProgram compile_through_source(const Blueprint&, const ir::Module&,
                                              lower::ArgumentLayout) {
  fail("PLACEHOLDER");
}

}  // namespace einforge::driver
