#include "bench/figures.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "bench/compare.h"
#include "bench/json.h"
#include "bench/results.h"
#include "bench/roofline.h"
#include "support/error.h"
#include "support/log.h"

namespace einforge::bench {
namespace {

using Paths = std::vector<std::filesystem::path>;

std::vector<Row> rows_of(const Results& results, std::string_view contender) {
  std::vector<Row> rows = results.rows;
  std::erase_if(rows,
                [&](const Row& row) { return row.contender != contender || !row.error.empty(); });
  return rows;
}

/// A picture has no room for what is missing, so the user is told.
Results read_for_plot(const std::filesystem::path& path) {
  Results results = read_results(path);
  for (const Row& row : results.rows) {
    if (row.error.empty()) continue;
    warn(fmt::format("in '{}', {} failed and is not drawn", path.string(),
                     describe(row.name, row.params)));
  }
  return results;
}

/// The stems, if they tell the files apart.
std::string name_of(const Paths& paths, size_t position) {
  const auto is_alike = [&](const auto& path) { return path.stem() == paths[position].stem(); };
  return std::ranges::count_if(paths, is_alike) == 1 ? paths[position].stem() : paths[position];
}

std::string threads_text(int64_t threads) {
  return fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
}

std::string caption_of(const Host& host, const std::vector<Row>& rows) {
  const auto is_like_first = [&](const Row& row) { return row.threads == rows[0].threads; };
  const bool has_threads =
      !rows.empty() && rows[0].threads > 0 && std::ranges::all_of(rows, is_like_first);
  return fmt::format("{}{}; {}", host.cpu, has_threads ? ", " + threads_text(rows[0].threads) : "",
                     host.software);
}

/// For each of `rows`, the time of the same case in `others` over its own.
std::vector<std::optional<double>> time_ratios(const std::vector<Row>& rows,
                                               const std::vector<Row>& others) {
  std::vector<std::optional<double>> ratios(rows.size());
  const std::vector<std::optional<size_t>> matches = match_rows(others, rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (matches[i]) ratios[i] = others[*matches[i]].seconds() / rows[i].seconds();
  }
  return ratios;
}

struct Series {
  std::string name;
  std::vector<std::optional<double>> speedups;
};

/// Each bar is the least of its row's speed-ups, and the longest come first.
Json speedup_rows(const std::vector<Row>& rows, const std::vector<Series>& series) {
  const std::vector<std::string> labels = labels_of(rows);
  std::multimap<double, Json, std::greater<>> sorted;
  for (size_t i = 0; i < rows.size(); ++i) {
    Json speedups = Json::object();
    double least = INFINITY;
    for (const Series& one : series) {
      if (!one.speedups[i]) continue;
      speedups[one.name] = *one.speedups[i];
      least = std::min(least, *one.speedups[i]);
    }
    if (speedups.empty()) {
      warn(fmt::format("{} has nothing to be compared with, and is not drawn", labels[i]));
      continue;
    }
    sorted.emplace(least, Json{{"label", labels[i]}, {"least", least}, {"speedups", speedups}});
  }
  if (sorted.empty())
    fail("the results have no case in common: cases match by name and parameters");
  Json list = Json::array();
  for (const auto& [least, row] : sorted) list.push_back(row);
  return list;
}

Json roofline_panel(const std::string& caption, const std::vector<Row>& rows) {
  Json panel{{"caption", caption}, {"points", Json::array()}};
  for (size_t i = 0; i < kLevels.size(); ++i) {
    if (rows[0].bandwidths[i] > 0) panel["bandwidths"][kLevels[i]] = rows[0].bandwidths[i];
  }
  const std::vector<std::string> labels = labels_of(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    panel["peaks"][row.unit] = row.peak;
    panel["points"].push_back({{"label", labels[i]},
                               {"intensity", row.flops / row.bytes},
                               {"rate", row.flops / row.seconds()},
                               {"level", row.level}});
  }
  return panel;
}

Json curve_of(const std::filesystem::path& path) {
  const std::string origin = fmt::format("'{}'", path.string());
  const Json document = parse_document(read_text(path), "tuning_curve", origin);
  const Fields top(document, origin);
  Json points = Json::array();
  for (const Json& point : top.get("points", Json::array())) {
    const Fields fields(point, fmt::format("{}, point {}", origin, points.size() + 1));
    if (fields.amount("seconds") == 0) fields.refuse("seconds", "above 0");
    points.push_back({{"trials", fields.amount("trials")},
                      {"elapsed", fields.amount("elapsed")},
                      {"seconds", fields.amount("seconds")}});
  }
  if (points.empty()) top.refuse("points", "a list of at least one point");
  return {{"name", top.text("name")}, {"points", points}};
}

}  // namespace

std::string speedups_figure(const Paths& paths) {
  const Results first = read_for_plot(paths[0]);
  const std::vector<Row> rows = rows_of(first, kOwnContender);
  std::vector<Series> series;
  std::string caption = caption_of(first.host, rows);
  for (size_t i = 1; i < paths.size(); ++i) {
    const Results later = read_for_plot(paths[i]);
    series.push_back({name_of(paths, i), time_ratios(rows, rows_of(later, kOwnContender))});
    for (std::optional<double>& ratio : series.back().speedups) {
      if (ratio) ratio = 1 / *ratio;
    }
    if (later.host.cpu != first.host.cpu) {
      caption += fmt::format("; {} is from {}", name_of(paths, i), later.host.cpu);
    }
  }
  for (const Row& row : paths.size() == 1 ? first.rows : std::vector<Row>{}) {
    if (row.contender == kOwnContender ||
        std::ranges::count(series, row.contender, &Series::name) > 0) {
      continue;
    }
    series.push_back({row.contender, time_ratios(rows, rows_of(first, row.contender))});
  }
  if (series.empty()) {
    fail("'{}' has only einforge's times; give a second result to compare with it",
         paths[0].string());
  }

  const bool has_peers = paths.size() == 1;
  const bool is_single = series.size() == 1;
  Json figure{{"kind", "speedups"}, {"caption", caption}, {"rows", speedup_rows(rows, series)}};
  for (const Series& one : series) figure["series"].push_back(one.name);
  figure["title"] = fmt::format("Speed-up of {} over {}",
                                has_peers   ? "einforge"
                                : is_single ? series[0].name
                                            : "the slowest run",
                                !has_peers  ? name_of(paths, 0)
                                : is_single ? series[0].name
                                            : "the fastest peer");
  double mean = 0;
  for (const Json& row : figure["rows"]) mean += std::log(row["least"].get<double>());
  figure["mean"] = std::exp(mean / static_cast<double>(figure["rows"].size()));
  return dump(figure);
}

std::string roofline_figure(const Paths& paths) {
  Json panels = Json::array();
  for (size_t i = 0; i < paths.size(); ++i) {
    const Results results = read_for_plot(paths[i]);
    std::map<std::pair<std::string, int64_t>, std::vector<Row>> groups;
    for (const Row& row : rows_of(results, kOwnContender)) {
      if (row.peak == 0 || std::ranges::max(row.bandwidths) == 0) continue;
      if (row.flops == 0 || row.bytes == 0) {
        warn(fmt::format("{} has no arithmetic, and is not drawn", describe(row.name, row.params)));
        continue;
      }
      groups[{row.isa, row.threads}].push_back(row);
    }
    if (groups.empty()) {
      fail("'{}' has no case with arithmetic and a roofline, which `einforge bench` measures",
           paths[i].string());
    }
    for (const auto& [key, rows] : groups) {
      panels.push_back(roofline_panel(
          fmt::format("{}{}, {}, {}", paths.size() > 1 ? name_of(paths, i) + ": " : "",
                      results.host.cpu, key.first, threads_text(key.second)),
          rows));
    }
  }
  return dump({{"kind", "roofline"}, {"title", "Roofline"}, {"panels", panels}});
}

std::string curve_figure(const Paths& paths) {
  Json curves = Json::array();
  for (const std::filesystem::path& path : paths) curves.push_back(curve_of(path));
  const std::string title =
      paths.size() == 1 ? "Tuning " + curves[0]["name"].get<std::string>() : "Tuning";
  return dump({{"kind", "curve"}, {"title", title}, {"curves", curves}});
}

}  // namespace einforge::bench
