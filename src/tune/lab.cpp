#include "tune/lab.h"

#include <sys/resource.h>

#include <algorithm>
#include <exception>
#include <nlohmann/json.hpp>
#include <utility>

#include "tune/interrupt.h"

namespace einforge::tune {
namespace {

using nlohmann::json;

/// CBOR carries infinities, and text that is not UTF-8.
std::string encode(const json& value) {
  std::string bytes;
  json::to_cbor(value, bytes);
  return bytes;
}

}  // namespace

Lab::Lab(std::function<std::unique_ptr<Rig>()> make_rig, Isolation isolation)
    : make_rig_(std::move(make_rig)) {
  if (isolation == Isolation::None) return;
  sandbox_.emplace([this](const std::string& request) { return serve(request); });
}

std::optional<std::string> Lab::send(const std::string& request, double limit) {
  if (sandbox_) return sandbox_->ask(request, limit);
  if (limit <= 0 || is_interrupted()) return std::nullopt;
  return serve(request);
}

template <class Result, class... Arguments>
std::optional<Result> Lab::ask(double limit, const Arguments&... arguments) {
  const std::optional<std::string> bytes = send(encode(json::array({arguments...})), limit);
  if (!bytes) {
    problem_ = "it crashed or took too long";
    return std::nullopt;
  }
  const json reply = json::from_cbor(*bytes);
  peak_bytes_ = std::max(peak_bytes_, reply.at("peak").get<int64_t>());
  if (reply.contains("result")) return reply["result"].get<Result>();
  problem_ = reply.at("problem").get<std::string>();
  return std::nullopt;
}

std::optional<std::vector<std::string>> Lab::build(const std::vector<std::string>& plans,
                                                   double limit) {
  return ask<std::vector<std::string>>(limit, "build", plans);
}

std::optional<double> Lab::time(const std::string& plan, double turn, double cutoff, double limit) {
  return ask<double>(limit, "time", plan, turn, cutoff);
}

std::optional<bool> Lab::is_right(const std::string& plan, double limit) {
  return ask<bool>(limit, "check", plan);
}

std::string Lab::serve(const std::string& request) {
  const json call = json::from_cbor(request);
  json reply;
  try {
    if (!rig_) rig_ = make_rig_();
    if (call[0] == "build") {
      reply["result"] = rig_->build(call[1]);
    } else if (call[0] == "time") {
      reply["result"] = rig_->time(call[1], call[2], call[3]);
    } else {
      reply["result"] = rig_->is_right(call[1]);
    }
  } catch (const std::bad_alloc&) {
    reply = {{"problem", "out of memory"}};
  } catch (const std::exception& problem) {
    reply = {{"problem", problem.what()}};
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  reply["peak"] = int64_t{usage.ru_maxrss} << 10;
  return encode(reply);
}

}  // namespace einforge::tune
