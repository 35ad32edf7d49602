#include "support/error.h"

namespace einforge {

void internal_error(std::string_view what, std::source_location where) {
  throw InternalError(fmt::format("internal error, please report it: {} ({}:{})", what,
                                  where.file_name(), where.line()));
}

}  // namespace einforge
