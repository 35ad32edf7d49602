#pragma once

#include <string_view>

namespace einforge::server {

/// A file of src/server/web, which cmake/Assets.cmake builds in. Empty if there is none.
std::string_view asset(std::string_view name);

}  // namespace einforge::server
