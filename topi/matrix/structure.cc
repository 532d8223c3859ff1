#include "matrix/structure.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "formats/clustered/clustered.h"
#include "kernels/arrays.h"
#include "matrix/tuning.h"
#include "tulle/base/error.h"
#include "tulle/runtime/gpu.h"
#include "tulle/runtime/stream.h"

namespace tulle::topi::matrix {
namespace {

using runtime::NDArray;
using runtime::Value;

std::string key_of(const Plan& plan) {
  return concat(to_text(plan.layout), "; ", to_text(plan.choices), "; ", plan.widths.least, " ",
                plan.widths.most, " ", plan.widths.step);
}

bool are_equal(const sparse::Pattern& a, const sparse::Pattern& b) {
  const auto same = [](const NDArray& x, const NDArray& y) {
    return x.dtype() == y.dtype() && x.size() == y.size() &&
           std::memcmp(x.data(), y.data(), x.size() * x.dtype().bytes()) == 0;
  };
  return a.columns == b.columns && same(a.indptr, b.indptr) && same(a.indices, b.indices);
}

/// Of a sample of a pattern that has entries.
uint64_t hash_of(const sparse::Pattern& pattern) {
  constexpr int kSamples = 16;
  uint64_t hash = pattern.entries();
  pattern.visit([&](const auto* indptr, const auto* indices) {
    for (int sample = 0; sample < kSamples; ++sample) {
      hash +=
          indptr[pattern.rows / kSamples * sample] + indices[pattern.entries() / kSamples * sample];
      hash = hash * 0x9E3779B97F4A7C15ULL + (hash >> 32U);
    }
  });
  return hash;
}

}  // namespace

NDArray placed_on(runtime::Device device, const NDArray& array) {
  NDArray there = moved(array, device);
  if (!device.is_cpu()) runtime::synchronize_stream(device);
  return there;
}

NDArray counted(int64_t count, DataType dtype) {
  const NDArray numbers = NDArray::empty({count}, DataType::signed_int(64));
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, int64_t{1});
  return numbers.dtype() == dtype ? numbers : sparse::convert_values(numbers, dtype);
}

NDArray read_only(const NDArray& array) {
  if (array.access() == runtime::Access::kReadOnly) return array;
  return NDArray::borrow(array.tensor(), std::make_shared<NDArray>(array),
                         runtime::Access::kReadOnly);
}

void Prepared::run(const NDArray& values, const DLTensor& dense, const DLTensor& out,
                   const Value& alpha, const Value& beta) const {
  constexpr size_t kMostArguments = 24;
  std::array<Value, kMostArguments> arguments;
  int count = 0;
  const auto add = [&](const Value& value) { arguments.at(count++) = value; };
  add({dense, runtime::Access::kReadOnly});
  add(out);
  add(values);
  for (const NDArray& array : structure) add(array);
  add(rows);
  add(columns);
  if (epilogue != Epilogue::kNone) add(alpha);
  if (epilogue == Epilogue::kBlend) {
    add(beta);
    add(out);
  }
  kernel.call(arguments.data(), count);
}

const Inspection& Structure::inspected(const Layout& layout) const {
  return inspections_.get(to_text(layout), [&] { return inspect_for(pattern_, layout, data_); });
}

Plan Structure::choose(const Request& request, bool may_run) const {
  const Setting& setting = request.setting;
  const Task bare{request.task.job, request.task.result_type};
  const Job& job = bare.job;
  if (!job.is_usual()) return choose_plan(pattern_, job, *setting.target, setting.prepare);
  const Memo<std::monostate, NDArray> kept;
  const auto data = [&] {
    return kept.get({}, [&] { return converted(request.data(), job.matrix_type); });
  };
  // A candidate gets a Structure of its own, so that a loser's layout does not stay.
  const auto ready = [&](const Plan& plan) -> Trial::Run {
    const auto owner = std::make_shared<const Structure>(pattern_, data_);
    const Prepared candidate = owner->prepare(plan, bare, setting);
    const NDArray values = placed_on(setting.device, arrange_values(candidate.inspection, data()));
    return [owner, candidate, values](const NDArray& dense, const NDArray& out) {
      candidate.run(values, dense.tensor(), out.tensor());
    };
  };
  const std::optional<Plan> tuned =
      tuned_plan({pattern_, data, job, *setting.target, setting.device, setting.prepare,
                  bare.result_type, request.width, may_run, ready});
  return tuned ? *tuned : choose_plan(pattern_, job, *setting.target, setting.prepare);
}

const Selection& Structure::selected(const Request& request, bool may_run) const {
  const Setting& setting = request.setting;
  const Job& job = request.task.job;
  const Selections& selections = selections_.get(
      {setting.target, setting.device, setting.prepare, job.matrix_type, job.dense_type,
       request.task.result_type, job.transposed, job.widths.least, job.widths.most, job.widths.step,
       job.schedule, job.extended, job.work, job.is_portable},
      [] { return Selections(); });
  const Selection* current = selections.current.load();
  if (current != nullptr && current->epoch.load() == plan_epoch()) return *current;
  return select(selections, request, may_run);
}

const Selection& Structure::select(const Selections& selections, const Request& request,
                                   bool may_run) const {
  const uint64_t epoch = plan_epoch();
  const Plan plan = choose(request, may_run);
  const Selection& selection = selections.by_plan.get(key_of(plan), [&] {
    const Inspection& inspection = inspected(plan.layout);
    return Selection{plan, inspection, recipe_of(inspection, plan, request.task), epoch, {}};
  });
  // What was chosen without the chance of a search must not keep the next call from one.
  if (may_run) {
    selection.epoch = epoch;
    selections.current = &selection;
  }
  return selection;
}

const Selection& Structure::fixed(const Layout& layout, const Task& task) const {
  const KernelKey key(layout.format, layout.parameters, task.job.matrix_type, task.job.dense_type,
                      task.result_type);
  return fixed_.get(key.bytes(), [&] {
    const Plan plan{layout};
    const Inspection& inspection = inspected(layout);
    return Selection{plan, inspection, recipe_of(inspection, plan, task), 0, {}};
  });
}

bool Structure::clusters_pay(int64_t row_bytes, const Target& target) const {
  return clusters_pay_.get(row_bytes, [&] {
    // A layout that does not pay is not kept.
    const std::optional<Inspection> found = formats::useful_clusters(pattern_, row_bytes, target);
    if (found) inspections_.get(to_text(found->layout), [&] { return *found; });
    return found.has_value();
  });
}

Plan Structure::refined(Plan plan, const Job& job, const Setting& setting, Usage usage) const {
  if (usage.has_ones) {
    plan.choices["ones"] = 1;
    plan.reason += " All values are 1, so none is read.";
  }
  const Target& target = *setting.target;
  if (usage.width > 0) {
    // Each tile is a pass over a row's entries, so there are as few as the registers allow.
    const int64_t lanes = target.vector_lanes(sum_type(job.matrix_type, job.dense_type));
    const int64_t vectors = (usage.width + lanes - 1) / lanes;
    const int64_t most = std::min<int64_t>(target.vector_registers - 3, 16);
    const int64_t tiles = (vectors + most - 1) / most;
    plan.choices["vectors"] = (vectors + tiles - 1) / tiles;
    plan.widths = {usage.width, usage.width};
  }
  if (usage.is_frequent && clusters_pay(job.widths.least * job.dense_type.bytes(), target)) {
    plan.layout = {"clustered", {}};
    plan.reason += " The matrix is used often, so rows that share columns now run together.";
  }
  return plan;
}

const Selection& Structure::refined(const Selection& usual, const Task& task,
                                    const Setting& setting, Usage usage) const {
  if (!usage.has_ones && !usage.is_frequent && usage.width == 0) return usual;
  return refined_.get({&usual, usage.has_ones, usage.is_frequent, usage.width}, [&] {
    const Plan plan = refined(usual.plan, task.job, setting, usage);
    const Inspection& inspection = inspected(plan.layout);
    return Selection{plan, inspection, recipe_of(inspection, plan, task), 0, {}};
  });
}

const Prepared& Structure::prepared(const Selection& selection, const Task& task,
                                    const Setting& setting) const {
  return selection.kernels.get(task.epilogue,
                               [&] { return prepare(selection.plan, task, setting); });
}

const NDArray& Structure::placed(const NDArray& array, runtime::Device device) const {
  if (device.is_cpu()) return array;
  return placed_.get({&array.tensor(), device}, [&] { return placed_on(device, array); });
}

std::vector<NDArray> Structure::placed(const Inspection& inspection, const Setting& setting) const {
  const runtime::Device device = setting.device;
  if (!device.is_cpu() && setting.target->uses("cusparse") && inspection.layout.format == "csr") {
    cusparse_plans_.get(device, [&] {
      return runtime::keep_cusparse_plans(placed(pattern_.indptr, device).data(),
                                          placed(pattern_.indices, device).data());
    });
  }
  std::vector<NDArray> arrays;
  arrays.reserve(inspection.structure.size());
  for (const NDArray& array : inspection.structure) arrays.push_back(placed(array, device));
  return arrays;
}

void Structure::keep(const NDArray& array, const NDArray& copy) const {
  if (!copy.device().is_cpu()) placed_.get({&array.tensor(), copy.device()}, [&] { return copy; });
}

Prepared Structure::prepare(const Plan& plan, const Task& task, const Setting& setting) const {
  const Inspection& inspection = inspected(plan.layout);
  const runtime::Function& kernel = product_kernel(inspection, plan, task, *setting.target);
  return {inspection,    kernel,           placed(inspection, setting),
          pattern_.rows, pattern_.columns, task.epilogue};
}

StructurePair::Shared StructurePair::recognised(const Shared& parent, Shared made) {
  // What a pattern keeps alive stays in proportion to it.
  constexpr int kMostKept = 4;
  constexpr int64_t kMostGrowth = 3;
  const sparse::Pattern& own = parent->original_.pattern();
  const sparse::Pattern& pattern = made->original_.pattern();
  if (pattern.rows != pattern.columns || pattern.entries() == 0) return made;
  if (pattern.entries() == own.entries() && are_equal(pattern, own)) return parent;
  if (pattern.entries() > kMostGrowth * own.entries()) return made;
  const uint64_t hash = hash_of(pattern);
  int kept = 0;
  bool is_kept = false;
  parent->offspring_.for_each([&](uint64_t key, const Shared&) {
    ++kept;
    is_kept |= key == hash;
  });
  const bool is_repeated = parent->sightings_.at(hash >> 61U).exchange(hash) == hash;
  if (!is_kept && (!is_repeated || kept >= kMostKept)) return made;
  const Shared& known = parent->offspring_.get(hash, [&] { return made; });
  return known == made || are_equal(pattern, known->original_.pattern()) ? known : made;
}

const StructurePair::Mirror& StructurePair::mirror() const {
  return mirror_.get({}, [&] {
    const auto [pattern, sources] = sparse::transpose(original_.pattern());
    return Mirror{Structure({pattern.rows, pattern.columns, read_only(pattern.indptr),
                             read_only(pattern.indices)}),
                  sources};
  });
}

NDArray StructurePair::turned(const NDArray& data, bool is_transposed) const {
  const NDArray& sources = mirror().structure.placed(mirror().sources, data.device());
  return (is_transposed ? scattered : gathered)(data, sources);
}

const NDArray& StructurePair::entry_numbers(bool from, bool to,
                                            const Inspection& inspection) const {
  return entry_numbers_.get({from, &inspection}, [&] {
    const sparse::Pattern& pattern = side(from).pattern();
    const NDArray numbers = counted(pattern.entries(), pattern.indptr.dtype());
    return arrange_values(inspection, from == to ? numbers : turned(numbers, from));
  });
}

}  // namespace tulle::topi::matrix
