// Choosing a layout and a schedule for a product, without timing anything.
#pragma once

#include <string>
#include <vector>

#include "tulle/topi/request.h"

namespace tulle::topi {

/// The dense widths from `least` to `most` that are multiples of `step`. Width 1 alone stands for a
/// vector, which has rank 1 and is never transposed.
struct Widths {
  int64_t least = 1;
  int64_t most = INT64_MAX;
  int64_t step = 1;

  bool is_vector() const { return most == 1; }
};

/// The widths that share a plan with `width`, which is at least 1. There are few such classes.
Widths class_of_width(int64_t width);

/// The kind of loop nest that a user asks for by name.
enum class NamedSchedule : uint8_t { kPlanned, kVector, kAdaptive };

/// All that the planner knows about a product beside the pattern and the target.
struct Job {
  DataType matrix_type;
  DataType dense_type;
  /// As in `product`.
  bool transposed = false;
  Widths widths;
  NamedSchedule schedule = NamedSchedule::kPlanned;
  /// Only for floating sums.
  bool extended = false;
  Work work = Work::kProduct;
  /// Whether the kernel may run on another machine, which need not have cuBLAS.
  bool is_portable = false;

  /// Whether a library or a tuning record may decide how it runs.
  bool is_usual() const {
    return schedule == NamedSchedule::kPlanned && !extended && work == Work::kProduct;
  }
};

/// `job` with the options of a product. Throws ValueError for a schedule that has no such name.
Job with_options(Job job, const ProductOptions& options);

struct Plan {
  Layout layout;
  /// For `product` and default_schedule.
  Choices choices;
  /// What the kernel takes, which covers the job's widths: one constant width if `least` is `most`,
  /// and else `step` times a variable.
  Widths widths;
  /// A sentence or two for users, with the figures that decided.
  std::string reason;
};

/// Whether the formats for 8-bit integers take the type.
inline bool is_byte(DataType type) { return type.is_integer() && type.bits == 8; }

/// As `inspect`. A format may fit the layout to the CSR `data`, if that is given: 8-bit integers on
/// the host. It then serves no other values.
Inspection inspect_for(const sparse::Pattern& pattern, const Layout& layout,
                       const std::optional<runtime::NDArray>& data);

/// Without `prepare`, the layout is one that uses the CSR arrays as they are.
Plan choose_plan(const sparse::Pattern& pattern, const Job& job, const Target& target,
                 bool prepare);

/// The plans worth measuring, most promising first. The first is that of choose_plan.
std::vector<Plan> candidate_plans(const sparse::Pattern& pattern, const Job& job,
                                  const Target& target, bool prepare);

}  // namespace tulle::topi
