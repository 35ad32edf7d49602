#include "tune/report.h"

#include "tune/records_json.h"

namespace einforge::tune {

Json to_json(const Progress& progress) {
  return {{"trials", progress.trials},
          {"elapsed", progress.elapsed},
          {"fraction", progress.fraction},
          {"seconds", progress.seconds},
          {"model_seconds", progress.model_seconds}};
}

namespace {

/// Refuses a field that is of the wrong type.
Progress progress_from_json(const Json& fields) {
  return {json_field<int64_t>(fields, "trials", 0), json_field(fields, "elapsed", 0.0),
          json_field(fields, "fraction", 0.0), json_field(fields, "seconds", 0.0),
          json_field(fields, "model_seconds", 0.0)};
}

}  // namespace

Json to_json(const Report& report) {
  Json curve = Json::array();
  for (const Progress& point : report.curve) curve.push_back(to_json(point));
  return {{"progress", to_json(report.progress)},
          {"curve", std::move(curve)},
          {"records", to_json(report.records)},
          {"plan", report.plan},
          {"step", report.step}};
}

Report report_from_json(const Json& fields) {
  Report report{.progress = progress_from_json(json_field(fields, "progress", Json::object())),
                .records = records_in(json_field(fields, "records", Json::array()), "the report"),
                .plan = json_field<std::string>(fields, "plan", ""),
                .step = json_field<int64_t>(fields, "step", 0)};
  for (const Json& point : json_field<std::vector<Json>>(fields, "curve", {}))
    report.curve.push_back(progress_from_json(point));
  return report;
}

}  // namespace einforge::tune
