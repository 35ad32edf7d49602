#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tune/report.h"

namespace einforge::server {

enum class State : uint8_t { Queued, Running, Done, Failed, Cancelled };

/// They follow State, and are stored.
inline constexpr std::array<std::string_view, 5> kStates{"queued", "running", "done", "failed",
                                                         "cancelled"};

inline std::string_view name_of(State state) { return kStates.at(static_cast<size_t>(state)); }
std::optional<State> state_named(std::string_view name);

struct Job {
  int64_t id = 0;
  State state = State::Queued;
  Json subject;  ///< What to compile.
  std::optional<double> seconds;
  std::optional<int64_t> trials;
  std::string device, machine;
  int64_t created = 0;   ///< In seconds since 1970.
  int64_t revision = 0;  ///< It changes whenever the job does.
  tune::Report report;
  std::string error;

  [[nodiscard]] bool is_open() const { return state == State::Queued || state == State::Running; }
  /// Its einsum text, or COMPUTE_V1.
  [[nodiscard]] const std::string& text() const;
};

/// For a list.
Json summary_of(const Job& job);
/// With its subject and its curve.
Json description_of(const Job& job);

}  // namespace einforge::server
