#include "parsers.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "support/files.h"

namespace einforge::fuzz {
namespace {

namespace fs = std::filesystem;

std::string mutated(std::string bytes, std::mt19937& random) {
  const size_t at = random() % bytes.size();
  const size_t length = 1 + (random() % 8);
  const std::string piece = bytes.substr(random() % bytes.size(), length);
  switch (random() % 4) {
    case 0: return bytes.erase(at, length);
    case 1: return bytes.insert(at, piece);
    case 2: return bytes.replace(at, length, piece);
    default: return bytes.replace(at, 1, 1, static_cast<char>(random()));
  }
}

// A seed whose name starts with "bad" once broke its parser, and has to be refused.
TEST(Parsers, SeedsAndTheirNeighboursAreReadOrRefused) {
  for (const Parser& parser : parsers()) {
    int refusals = 0;
    for (const fs::path& path :
         fs::directory_iterator(fs::path("tests/fuzz/seeds") / parser.name)) {
      const std::string seed = read_file(path, 1 << 20);
      EXPECT_NE(parser.accepts(seed), path.filename().string().starts_with("bad")) << path;
      std::mt19937 random(seed.size());
      for (int turn = 0; turn < 150; ++turn) {
        const std::string bytes = mutated(seed, random);
        EXPECT_NO_THROW(refusals += parser.accepts(bytes) ? 0 : 1) << bytes;
      }
    }
    EXPECT_GT(refusals, 0) << parser.name;
  }
}

}  // namespace
}  // namespace einforge::fuzz
