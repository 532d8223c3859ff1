// The plans that run on rows of CSR, from which those of other formats start too.
#pragma once

#include <optional>
#include <vector>

#include "formats/survey.h"

namespace tulle::topi::formats {

namespace cpu_rows {

/// How many entries early to ask for a row of a dense operand of this size: 0 if it stays in cache.
int64_t entries_ahead(double elements, DataType type, const Target& target);

/// What the other plans start from.
Plan plain(const Survey& survey);
/// For a matrix that no format claims: that, with care for operands and results beyond the cache.
Plan unclaimed(const Survey& survey);
/// Lanes take turns at the entries of rows of this length. For a wider operand, each is a tile.
Plan shared(const Survey& survey, double mean);
/// For the schedule "vector".
Plan vector(const Survey& survey);

std::optional<Plan> claim(const Survey& survey);
std::optional<Plan> claim_segments(const Survey& survey);
std::vector<Plan> rivals(const Survey& survey);

}  // namespace cpu_rows

namespace gpu_rows {

constexpr int64_t kSegment = 256;
constexpr int64_t kMultiprocessors = 132;

/// Whether there are too few columns to spread over threads.
bool is_narrow(const Survey& survey);
bool has_giant_row(const Survey& survey);
/// About how many the plain plan launches.
int64_t thread_blocks(const Survey& survey);

Plan lanes_per_row(const Survey& survey, double positions_per_row);
Plan column_tiles(const Survey& survey, int64_t ways, bool staged);

// As on a CPU.
Plan plain(const Survey& survey);
Plan shared(const Survey& survey, double mean);
Plan vector(const Survey& survey);
std::optional<Plan> claim_segments(const Survey& survey);
/// They differ from `first`, or from the plain plan, in one decision.
std::vector<Plan> rivals(const Survey& survey, const Plan& first);

}  // namespace gpu_rows

}  // namespace tulle::topi::formats
