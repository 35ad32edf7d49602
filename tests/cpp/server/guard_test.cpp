#include "server/guard.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "einforge/error.h"
#include "server/quiet.h"

namespace einforge::server {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Nothing here opens a socket.
TEST(Guard, OnlyLoopbackGoesWithoutAToken) {
  for (const char* host : {"127.0.0.1", "127.8.9.10", "::1", "LocalHost"})
    EXPECT_NO_THROW(check_exposure({.host = host})) << host;
  for (const char* host : {"0.0.0.0", "::", "", "0", "192.0.2.1", "127.0.0.1.invalid"}) {
    EXPECT_THAT([&] { check_exposure({.host = host}); }, ThrowsMessage<Error>(HasSubstr("token")));
    EXPECT_NO_THROW(check_exposure({.host = host, .token = "a-token-of-some-length"}));
  }
}

TEST(Quiet, TrialsAndOtherWorkNeverOverlap) {
  Quiet quiet;
  std::atomic<int> working = 0;
  std::atomic<int> finished = 0;
  std::vector<std::jthread> others;
  quiet.begin_timing();
  for (int i = 0; i < 4; ++i) {
    others.emplace_back([&] {
      for (int turn = 0; turn < 200; ++turn) {
        const Quiet::Interruption interruption(quiet);
        ++working;
        std::this_thread::yield();
        --working;
      }
      ++finished;
    });
  }
  int trials = 0;
  for (; finished < 4; ++trials) {
    std::this_thread::yield();
    EXPECT_EQ(working, 0);
    quiet.begin_timing();
  }
  quiet.end_timing();
  EXPECT_GE(trials, 200);
}

}  // namespace
}  // namespace einforge::server
