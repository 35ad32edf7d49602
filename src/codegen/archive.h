#pragma once

#include <string>
#include <vector>

namespace einforge::codegen {

struct ObjectFile {
  std::string name;
  std::string bytes;
};

/// A static library, with an index of symbols and without dates or owners.
std::string make_archive(const std::vector<ObjectFile>& objects);

}  // namespace einforge::codegen
