#include "codegen/archive.h"

#include <llvm/Object/ArchiveWriter.h>

#include "support/error.h"

namespace einforge::codegen {

std::string make_archive(const std::vector<ObjectFile>& objects) {
  std::vector<llvm::NewArchiveMember> members;
  for (const auto& [name, bytes] : objects) {
    members.emplace_back(llvm::MemoryBufferRef(bytes, name));
  }
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false);
  if (!archive) internal_error("LLVM failed: " + llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace einforge::codegen
