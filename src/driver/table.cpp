#include "driver/table.h"

namespace einforge::driver {

std::string read_hint(const std::string& text) { return text; }  // PLACEHOLDER

}  // namespace einforge::driver
