#include <algorithm>
#include <optional>
#include <utility>

#include "codegen/native.h"
#include "driver/identity.h"
#include "driver/pipeline.h"
#include "lower/lower.h"
#include "runtime/constants.h"
#include "support/error.h"
#include "support/recent.h"
#include "tune/graph_rig.h"

namespace einforge::tune {
namespace {

class CpuRig final : public GraphRig {
 public:
  explicit CpuRig(const Trial& trial) : GraphRig(trial), threads_{machine_.threads, false} {
    for (const graph::Size& size : graph_.sizes) size_vars_.push_back(size.var);
  }

  std::vector<std::string> build(const std::vector<std::string>& plans) override {
    std::vector<std::optional<Build>> builds(plans.size());
    for_each_in_team(threads_.count, plans.size(), [&](size_t i) {
      ir::Program program = lower::lower(driver::follow_plan(graph_, machine_, plans[i]).module,
                                         machine_, lower::ArgumentLayout::Dense);
      driver::Identity identity = driver::identity_of(program);
      builds[i] = {{std::move(program)}, std::move(identity)};
    });
    const std::map<std::string, Code> code = code_for(builds);
    std::vector<std::string> hashes(plans.size());
    for (size_t i = 0; i < plans.size(); ++i) {
      std::optional<Build>& built = builds[i];
      if (!built || !link(*built, code)) continue;
      hashes[i] = built->identity.run + built->identity.constants;
      builds_.add(plans[i], std::move(*built));
    }
    return hashes;
  }

  double time(const std::string& plan, double turn, double cutoff) override {
    const double seconds = time_runs(runner_of(plan), turn, cutoff);
    const auto& launches = builds_.find(plan)->native.program.run.launches;
    const bool has_team =
        threads_.count > 1 && std::ranges::any_of(launches, &ir::Launch::parallel);
    return seconds + (has_team ? kHandover : 0);
  }

 private:
  struct Build {
    runtime::NativeProgram native;
    driver::Identity identity;
  };
  /// Candidates differ in few of their functions, so each is compiled by itself.
  struct Code {
    std::shared_ptr<const codegen::LoadedObject> object;
    ir::NativeFunction call = nullptr;
  };

  void run_once(const std::string& plan) override { runner_of(plan)(); }

  void forget_data() override { layouts_ = Recent<Layout>(copies_to_keep(kLayoutsKept)); }

  std::map<std::string, Code> code_for(const std::vector<std::optional<Build>>& builds) {
    std::map<std::string, Code> code;
    std::vector<std::pair<const ir::Function*, Code*>> missing;
    for (const std::optional<Build>& built : builds) {
      for (size_t i = 0; built && i < built->identity.functions.size(); ++i) {
        const auto [entry, is_new] = code.emplace(built->identity.functions[i], Code{});
        if (const Code* known = code_.find(entry->first)) {
          entry->second = *known;
        } else if (is_new) {
          missing.emplace_back(&built->native.program.functions[i], &entry->second);
        }
      }
    }
    for_each_in_team(threads_.count, missing.size(), [&](size_t i) {
      const ir::Function& function = *missing[i].first;
      const auto object = std::make_shared<const codegen::LoadedObject>(
          codegen::compile_object({function}, machine_));
      *missing[i].second = {object, object->function(function.name)};
    });
    for (const auto& [hash, each] : code) {
      if (each.object && code_.find(hash) == nullptr) code_.add(hash, each);
    }
    return code;
  }

  static bool link(Build& built, const std::map<std::string, Code>& code) {
    const auto used = std::make_shared<std::vector<Code>>();
    for (size_t i = 0; i < built.identity.functions.size(); ++i) {
      const Code& each = used->emplace_back(code.at(built.identity.functions[i]));
      if (!each.object) return false;
      built.native.routines.push_back(
          {each.call, ir::check_messages(built.native.program.functions[i])});
    }
    built.native.code = used;
    return true;
  }

  std::function<void()> runner_of(const std::string& plan) {
    if (builds_.find(plan) == nullptr && build({plan})[0].empty()) fail("the plan cannot be built");
    const auto& [native, identity] = *builds_.find(plan);
    if (layouts_.find(identity.constants) == nullptr) {
      layouts_.add(identity.constants, std::make_shared<const runtime::Constants>(
                                           native, views_of(constants_), threads_));
    }
    std::vector<void*> arguments = addresses_of(inputs_);
    for (void* address : addresses_of(outputs_)) arguments.push_back(address);
    return [this, arguments, code = native.code, layout = *layouts_.find(identity.constants),
            executor = std::make_shared<const runtime::Executor>(
                native.program.run, native.routines, size_vars_, threads_)] {
      executor->run(arguments, layout->addresses(), sizes_);
    };
  }

  using Layout = std::shared_ptr<const runtime::Constants>;
  /// Runs that follow at once on the same memory flatter threads: between real calls, the caller
  /// takes some of it back to its own core.
  static constexpr double kHandover = 1e-6;
  static constexpr size_t kBuildsKept = 48;
  static constexpr size_t kFunctionsKept = 256;
  static constexpr size_t kLayoutsKept = 8;

  runtime::Threads threads_;
  ir::Exprs size_vars_;
  Recent<Layout> layouts_{kLayoutsKept};
  Recent<Build> builds_{kBuildsKept};
  Recent<Code> code_{kFunctionsKept};
};

}  // namespace

std::unique_ptr<Rig> make_cpu_rig(const Trial& trial) {
  auto rig = std::make_unique<CpuRig>(trial);
  rig->set_up();
  return rig;
}

}  // namespace einforge::tune
