#include "ir/program.h"

#include <algorithm>

#include "ir/traverse.h"

namespace einforge::ir {

std::vector<std::string> check_messages(const Function& function) {
  std::vector<std::string> messages;
  for (const Expr& e : collect(exprs_of(function.body), Op::Check)) {
    if (std::ranges::find(messages, e->name) == messages.end()) messages.push_back(e->name);
  }
  return messages;
}

}  // namespace einforge::ir
