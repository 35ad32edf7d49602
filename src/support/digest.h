#pragma once

#include <string>
#include <string_view>

namespace einforge {

/// 128 bits in hexadecimal. It tells contents apart, but does not stand up to an attacker.
std::string digest(std::string_view bytes);

}  // namespace einforge
