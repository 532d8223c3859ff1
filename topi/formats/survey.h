// What the planner knows about a product when it asks each format for a plan.
#pragma once

#include <string>

#include "formats/planner.h"

namespace tulle::topi::formats {

struct Survey {
  Survey(const sparse::Pattern& given, const Job& task, const Target& machine, bool may_prepare);

  const sparse::Pattern& pattern;
  const Job& job;
  const Target& target;
  bool prepare;
  sparse::RowStatistics rows;
  /// Those of a vector of sums.
  int64_t lanes;
  double entries;
  double density;

  /// Whether a GPU's tensor cores or dense kernels come into question.
  bool suits_dense_multipliers() const;
  /// Whether the inspectors' arrays, some of which go by rows or columns, stay in proportion.
  bool suits_inspection() const;

  // For a CPU.

  /// Whether the CPU's own formats come into question.
  bool inspects() const { return !target.is_cuda() && prepare && suits_inspection(); }
  /// Whether enough rows read each packed row to pay for the packing.
  bool reuses_panels() const {
    return density >= 0.008 && entries >= 8.0 * static_cast<double>(pattern.columns);
  }
  /// Whether a packed tile is so far beyond the caches that a copy for each thread only wastes
  /// memory.
  bool shares_packing() const { return pattern.columns * 128 > 8 * target.l2_bytes; }
  bool fits_one_vector() const { return job.widths.most <= lanes; }
  /// The kernels for a few common widths have no tails.
  Widths kernel_widths() const {
    return job.widths.least == job.widths.most || job.widths.step > 1 ? job.widths : Widths();
  }
};

/// The matrices that stand for a tensor's levels may have a column twice in a row.
bool has_rising_rows(const sparse::Pattern& pattern);

/// To three digits.
std::string rounded(double value);

/// `plan` with one of its layout's parameters, or else one of its choices, changed.
Plan with(Plan plan, const std::string& name, int64_t value);

}  // namespace tulle::topi::formats
