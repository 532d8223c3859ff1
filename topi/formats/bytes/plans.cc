// When the planner chooses the formats "quads" and "filled", and with which parameters.
#include "formats/bytes/bytes.h"
#include "tulle/base/error.h"
#include "tulle/driver/processor.h"

namespace tulle::topi::formats::byte_formats {
namespace {

bool comes_into_question(const Survey& survey) {
  const Job& job = survey.job;
  return survey.inspects() && job.work == Work::kProduct && is_byte(job.matrix_type) &&
         is_byte(job.dense_type);
}

bool has_dot_of_bytes(const DotInstructions& available) {
  return available.mixed_bytes || available.like_bytes;
}

Proof wanted_proof(const DotInstructions& available) {
  return available.saturated_pairs && !available.mixed_bytes ? kPairs : kNothing;
}

Plan in_quads(const Survey& survey, const DotInstructions& available, int64_t vectors) {
  const int64_t columns = survey.pattern.columns;
  const double fitting = 0.5 * static_cast<double>(survey.target.l1_bytes) /
                         static_cast<double>(vectors * survey.target.vector_bytes);
  // A panel fits the first cache, unless its runs would then be too short.
  const auto widest =
      static_cast<int64_t>(std::min<double>(std::max(fitting, 80 / survey.density), kWidestPanel));
  const int64_t panels = (columns + widest - 1) / widest;
  const int64_t panel = std::min(((columns + panels - 1) / panels + 63) / 64 * 64, kWidestPanel);
  // More rows make more runs of one length, but their sums leave less of the cache to a panel.
  const int64_t window = survey.density < 0.2 ? 128 : 64;
  return {
      {"quads",
       {{"panel", panel}, {"window", window}, {"fitted", 1}, {"paired", wanted_proof(available)}}},
      {{"vectors", vectors}, {"block", 256}},
      {},
      concat("At a density of ", rounded(100 * survey.density),
             "%, the 8-bit entries of each row are multiplied four at a time.")};
}

Plan filled_in(const Survey& survey, const DotInstructions& available) {
  const bool has_many_registers = survey.target.vector_registers >= 32;
  const int64_t depth = available.pairs && !available.saturated_pairs ? 2 : 4;
  // One column has registers to spare for more rows, which share a step's overhead.
  const bool is_tall = survey.job.widths.is_vector() && survey.pattern.rows >= 256;
  const int64_t height = is_tall ? kTallestBlock : 2 * survey.lanes;
  const int64_t columns = has_many_registers && survey.job.widths.most > 4 ? 8 : 4;
  return {
      {"filled",
       {{"height", height}, {"depth", depth}, {"fitted", 1}, {"paired", wanted_proof(available)}}},
      {{"columns", survey.job.widths.is_vector() ? 1 : columns}},
      {},
      concat("At a density of ", rounded(100 * survey.density),
             "%, multiplying the zeros among 8-bit entries costs less than skipping them.")};
}

int64_t usual_vectors(const Survey& survey) {
  return survey.job.widths.most <= survey.target.vector_bytes ? 1 : 2;
}

/// The density from which "filled" is the fastest format.
double least_filled_density(const Survey& survey, const DotInstructions& available) {
  // What an element costs for each column, if an entry of "quads" costs 1.
  const double cost = has_dot_of_bytes(available) ? 0.35 : 0.7;
  // "quads" pays for a whole vector, and "filled" at least for reading the matrix.
  const auto vector = static_cast<double>(survey.target.vector_bytes);
  return cost * std::clamp(static_cast<double>(survey.job.widths.most), 3.0, vector) / vector;
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) {
  if (!comes_into_question(survey)) return {};
  const DotInstructions available = dot_instructions(survey.target);
  // The rows are padded to whole blocks.
  const double fullness = std::min(
      1.0, static_cast<double>(survey.pattern.rows) / static_cast<double>(2 * survey.lanes));
  if (survey.density * fullness >= least_filled_density(survey, available) &&
      survey.entries <= survey.density * fullness * kMaxSmallEntries / 4) {
    return filled_in(survey, available);
  }
  if (survey.job.widths.most <= 4 || !survey.reuses_panels() || survey.shares_packing()) return {};
  return in_quads(survey, available, usual_vectors(survey));
}

std::vector<Plan> rivals(const Survey& survey, const Plan& first) {
  if (first.layout.format != "quads" && first.layout.format != "filled") return {};
  const DotInstructions available = dot_instructions(survey.target);
  std::vector<Plan> plans;
  if (survey.density >= 0.05 && survey.entries <= survey.density * kMaxSmallEntries / 256)
    plans.push_back(filled_in(survey, available));
  if (survey.job.widths.is_vector()) return plans;
  for (const int64_t vectors : {2, 1}) plans.push_back(in_quads(survey, available, vectors));
  return plans;
}

}  // namespace tulle::topi::formats::byte_formats
