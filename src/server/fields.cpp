#include "server/fields.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/refusal.h"
#include "support/ascii.h"
#include "support/settings.h"
#include "support/suggest.h"
#include "support/text.h"

namespace einforge::server {
namespace {

Json tensors_in(const Fields& fields, const char* field) {
  Json tensors = Json::array();
  for (const Json& item : fields.list(field)) {
    const Fields tensor(item, fmt::format("{}[{}]", field, tensors.size()), {"name", "type"});
    tensors.push_back(
        {{"name", tensor.required_text("name")}, {"type", tensor.required_text("type")}});
  }
  return tensors;
}

Json gradients_in(const Fields& fields) {
  constexpr size_t kHighestOrder = 4;
  Json orders = fields.list("gradients");
  const auto is_position = [](const Json& item) { return item.is_number_unsigned() && item < 1e6; };
  const auto is_positions = [&](const Json& order) {
    return order.is_array() && std::all_of(order.begin(), order.end(), is_position);
  };
  if (orders.size() > kHighestOrder || !std::all_of(orders.begin(), orders.end(), is_positions))
    refuse(400, "gradients", "expected up to {} lists of inputs' positions", kHighestOrder);
  return orders;
}

Json with_target(Json subject, const std::string& backend, std::optional<int64_t> threads) {
  subject["backend"] = lower_case(trim(backend));
  if (threads) subject["threads"] = *threads;
  return subject;
}

}  // namespace

Fields::Fields(Json object, std::string name, const std::vector<std::string>& known)
    : object_(std::move(object)), name_(std::move(name)) {
  if (!object_.is_object())
    refuse(400, name_.empty() ? "body" : name_, "expected an object, got {}", object_.type_name());
  for (const auto& item : object_.items()) {
    if (std::ranges::count(known, item.key()) > 0) continue;
    const std::string field = decode_text(item.key().substr(0, 80));
    refuse(400, path_of(field), "there is no such field{}", did_you_mean(field, known));
  }
}

Fields Fields::of_body(const net::Request& request, const std::vector<std::string>& known) {
  // A page of another origin cannot send this type without asking first.
  const std::string type = lower_case(request.header("content-type").value_or(""));
  if (trim(std::string_view(type).substr(0, type.find(';'))) != "application/json")
    refuse(415, "Content-Type", "expected application/json");
  Json body;
  try {
    body = parse_json(request.body);
  } catch (const Error& problem) {
    refuse(400, "body", "{}", problem.what());
  }
  return {std::move(body), "", known};
}

Fields Fields::of_query(const net::Request& request, const std::vector<std::string>& known) {
  Json object = Json::object();
  for (const auto& [name, text] : net::query_of(request.target)) {
    const bool has_digits = text.find_first_not_of("0123456789.eE+-") == std::string::npos;
    const Json number = has_digits ? Json::parse(text, nullptr, false) : Json();
    object[name] = number.is_number() ? number : Json(text);
  }
  return {std::move(object), "", known};
}

std::string Fields::path_of(std::string_view field) const {
  return fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", field);
}

const Json* Fields::find(const char* field, bool (Json::*test)() const noexcept,
                         std::string_view expected) const {
  const auto found = object_.find(field);
  if (found == object_.end()) return nullptr;
  if (!((*found).*test)())
    refuse(400, path_of(field), "expected {}, got {}", expected, found->type_name());
  return &*found;
}

std::optional<std::string> Fields::text(const char* field) const {
  const Json* found = find(field, &Json::is_string, "a string");
  return found != nullptr ? std::optional(found->get<std::string>()) : std::nullopt;
}

std::string Fields::required_text(const char* field) const {
  if (!has(field)) refuse(400, path_of(field), "it is missing");
  return *text(field);
}

std::optional<int64_t> Fields::whole(const char* field, int64_t least, int64_t most) const {
  const std::string expected = fmt::format("a whole number from {} to {}", least, most);
  const Json* found = find(field, &Json::is_number, expected);
  if (found == nullptr) return std::nullopt;
  const auto value = found->get<double>();
  // A double would round the largest integers down to the limit.
  const bool is_past =
      found->is_number_unsigned() && std::cmp_greater(found->get<uint64_t>(), most);
  if (is_past || value != std::trunc(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most)) {
    refuse(400, path_of(field), "expected {}, got {}", expected, found->dump());
  }
  return static_cast<int64_t>(value);
}

std::optional<double> Fields::amount(const char* field) const {
  const Json* found = find(field, &Json::is_number, "a number above 0");
  if (found == nullptr) return std::nullopt;
  const auto value = found->get<double>();
  if (value <= 0) refuse(400, path_of(field), "expected a number above 0, got {}", value);
  return value;
}

bool Fields::flag(const char* field) const {
  const Json* found = find(field, &Json::is_boolean, "true or false");
  return found != nullptr && found->get<bool>();
}

Json Fields::list(const char* field) const {
  const Json* found = find(field, &Json::is_array, "a list");
  return found != nullptr ? *found : Json::array();
}

std::vector<std::string> Fields::texts(const char* field) const {
  std::vector<std::string> all;
  for (const Json& item : list(field)) {
    if (!item.is_string()) {
      refuse(400, fmt::format("{}[{}]", path_of(field), all.size()), "expected a string, got {}",
             item.type_name());
    }
    all.push_back(item.get<std::string>());
  }
  return all;
}

std::vector<std::string> subject_fields(std::initializer_list<const char*> others) {
  std::vector<std::string> fields{"program", "inputs",    "constants",       "outputs",
                                  "backend", "gradients", "updates_results", "threads"};
  fields.insert(fields.end(), others.begin(), others.end());
  return fields;
}

Json subject_of(const Fields& fields, const Options& options) {
  Json subject{{"program", fields.required_text("program")},
               {"inputs", tensors_in(fields, "inputs")},
               {"constants", tensors_in(fields, "constants")},
               {"outputs", fields.texts("outputs")}};
  if (Json orders = gradients_in(fields); !orders.empty()) subject["gradients"] = std::move(orders);
  if (fields.flag("updates_results")) subject["updates_results"] = true;
  std::optional<int64_t> threads = fields.whole("threads", 1, settings::kMaxThreads);
  if (!threads) threads = options.threads;
  return with_target(std::move(subject), fields.text("backend").value_or(options.backend), threads);
}

Json subject_of_compute_v1(const std::string& text, const Options& options) {
  return with_target({{"compute_v1", decode_text(trim(text))}}, options.antares_backend,
                     options.threads);
}

}  // namespace einforge::server
