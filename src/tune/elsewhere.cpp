#include "tune/elsewhere.h"

#include <mutex>
#include <utility>

#include "driver/blueprint.h"
#include "frontend/program_json.h"
#include "graph/externs.h"
#include "graph/optimize.h"
#include "tune/cluster.h"
#include "tune/experience.h"
#include "tune/fingerprint.h"
#include "tune/interrupt.h"
#include "tune/proposer.h"
#include "tune/records_json.h"
#include "tune/service.h"

namespace einforge::tune {
namespace {

struct Chosen {
  std::mutex mutex;
  Cluster cluster;
};

Chosen& chosen() {
  static auto& one = *new Chosen;
  return one;
}

Cluster current_cluster() {
  const std::scoped_lock lock(chosen().mutex);
  return chosen().cluster;
}

/// Types and sizes, but no tensor's values.
Json order_for(const driver::Job& job, const Settings& settings, const Machine& machine) {
  Json order = frontend::to_json(*settings.program);
  // The number of a device means nothing on another machine.
  order["backend"] = job.backend->name.substr(0, job.backend->name.find(':'));
  order["machine"] = machine_key(machine);
  if (!machine.gpu) order["threads"] = machine.threads;
  if (settings.seconds) order["seconds"] = *settings.seconds;
  if (settings.trials) order["trials"] = *settings.trials;
  return order;
}

}  // namespace

void set_cluster(Cluster cluster) {
  const std::scoped_lock lock(chosen().mutex);
  std::swap(chosen().cluster, cluster);
}

std::optional<Outcome> search_elsewhere(const driver::Job& job, const Settings& settings) {
  if (settings.program == nullptr || !job.graph.defines.empty() || job.debug ||
      graph::extern_called_by(job.graph)) {
    return std::nullopt;
  }
  const Cluster cluster = current_cluster();
  if (!cluster && !has_service()) return std::nullopt;
  const Machine machine = driver::machine_for(job);
  graph::Graph optimized = job.graph;
  graph::optimize(optimized);
  const Division division = divide(optimized, machine);
  Experience experience(machine);

  Json order = order_for(job, settings, machine);
  std::optional<Report> report;
  if (cluster) {
    order["records"] = to_json(experience.records_for(division));
    report = report_from_json(parse_json(cluster(json_text(order))));
  } else {
    const InterruptGuard guard;
    report = search_on_service(order, settings.shows_bar);
    if (!report) return std::nullopt;
    report->progress.fraction = is_interrupted() ? report->progress.fraction : 1;
  }

  // Only choices are taken over. The plan is made here, and is one that the emitter accepts.
  experience.add(std::move(report->records));
  if (settings.commit) experience.keep(division, *settings.commit);
  const auto choices = experience.choices_for(division);
  const auto plan = choices ? plan_that_fits(optimized, machine, *choices) : std::nullopt;
  return Outcome{.plan = plan ? *plan : make_candidate(optimized, machine, {}).plan,
                 .progress = report->progress,
                 .curve = std::move(report->curve),
                 .interrupted = report->progress.fraction < 1};
}

}  // namespace einforge::tune
