// What tuning sees of a product whose plan is about to be chosen.
#pragma once

#include <functional>

#include "formats/planner.h"

namespace tulle::topi::matrix {

struct Trial {
  /// Runs a plan's product once, on the current stream. `dense` and `out` are compact and on
  /// `device`, and have the types `job.dense_type` and `result_type`. Their shapes are [columns]
  /// and [rows] for a vector, [width, columns] and [width, rows] if `job.transposed`, and else
  /// [columns, width] and [rows, width].
  using Run = std::function<void(const runtime::NDArray& dense, const runtime::NDArray& out)>;

  const sparse::Pattern& pattern;
  /// Gives the CSR values on the host, of `job.matrix_type`.
  std::function<runtime::NDArray()> data;
  const Job& job;
  const Target& target;
  runtime::Device device;
  bool prepare;
  DataType result_type;
  /// Of the operand that was met, which is one of `job.widths`.
  int64_t width;
  /// False where nothing may run, as when explaining or exporting.
  bool may_run;
  /// Inspects and compiles a candidate. What it allocates lives as long as the result does.
  std::function<Run(const Plan& plan)> ready;
};

}  // namespace tulle::topi::matrix
