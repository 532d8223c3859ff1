// The plans on rows of CSR for the llvm target. docs/internals/formats.md gives the rules in short.
#include "formats/bsr/bsr.h"
#include "formats/csr/plans.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::cpu_rows {
namespace {

/// A short or narrow operand stays near the core without panels, and each row is stored as it is
/// finished.
bool packs_whole(const Survey& survey) {
  if (survey.job.transposed) return false;
  if (survey.reuses_panels() && fills_blocks(survey.pattern, 4, 1, 0.75)) return false;
  return survey.fits_one_vector()
             ? survey.reuses_panels() && !survey.shares_packing()
             : survey.density < 0.07 && survey.pattern.columns * 64 <= survey.target.l1_bytes;
}

Plan packed_csr(const Survey& survey) {
  Plan plan = plain(survey);
  // Packing also pads each row to whole vectors.
  const bool pays = survey.job.widths.most <= 2 * survey.lanes
                        ? plan.widths.least != plan.widths.most && survey.reuses_panels()
                        : survey.pattern.entries() >= 64 * survey.pattern.columns;
  if (pays) plan.choices.erase("vectors");
  plan.choices["pack"] = pays ? 1 : 0;
  plan.reason = concat("A tile of the dense operand, with its ", survey.pattern.columns,
                       " rows, stays in cache ", pays ? "once packed." : "where it lies.");
  return plan;
}

}  // namespace

int64_t entries_ahead(double elements, DataType type, const Target& target) {
  constexpr int64_t kAhead = 16;
  return elements * type.bytes() > static_cast<double>(target.l2_bytes) ? kAhead : 0;
}

Plan plain(const Survey& survey) {
  Plan plan{{"csr"}, {}, survey.kernel_widths()};
  if (survey.job.transposed && survey.shares_packing()) plan.choices["shared"] = 1;
  if (!survey.job.widths.is_vector() && !survey.job.transposed) {
    plan.choices["pack"] = 0;
    if (survey.job.widths.most <= 2 * survey.lanes)
      plan.choices["vectors"] = survey.job.widths.most <= survey.lanes ? 1 : 2;
    // Each sum takes twice the registers.
    if (survey.job.extended) plan.choices.emplace("vectors", survey.target.vector_registers / 4);
  }
  if (survey.job.extended && !survey.job.widths.is_vector()) plan.choices["ways"] = 1;
  if (survey.job.widths.is_vector())
    plan.choices["lanes"] = survey.rows.mean < 6 ? 1 : survey.rows.mean < 100 ? 4 : 8;
  plan.reason =
      !survey.prepare ? "The matrix was made with prepare=False, so it stays as it is."
      : !survey.suits_inspection()
          ? "With so few entries for its size, or so many, no other format pays."
          : concat("At a density of ", rounded(100 * survey.density), "%, and with ",
                   rounded(survey.entries / static_cast<double>(survey.pattern.columns)),
                   " entries a column, a panel of the dense operand would not be reused.");
  return plan;
}

Plan unclaimed(const Survey& survey) {
  Plan plan = plain(survey);
  const Job& job = survey.job;
  if (job.widths.is_vector() || job.transposed || job.extended || job.work == Work::kBatchedFold)
    return plan;
  const auto width = static_cast<double>(job.widths.least);
  const int64_t ahead = entries_ahead(width * static_cast<double>(survey.pattern.columns),
                                      job.dense_type, survey.target);
  if (ahead == 0) return plan;
  plan.choices["ahead"] = ahead;
  plan.reason += " The operand is larger than the second cache, so its rows are asked for early.";
  // Only rows of whole cache lines, of a result that would push the operand out of the caches.
  const int64_t row_bytes = job.widths.least * job.dense_type.bytes();
  if (survey.kernel_widths().least > 1 && row_bytes % Target::kCacheLineBytes == 0 &&
      survey.pattern.rows >= 6 * survey.target.l2_bytes / row_bytes) {
    plan.choices["stream"] = 1;
  }
  return plan;
}

Plan shared(const Survey& survey, double mean) {
  const int64_t ways =
      power_of_two_above(mean / 4, 2, survey.job.widths.is_vector() ? 2 * survey.lanes : 4);
  Plan plan = plain(survey);
  plan.choices.erase("lanes");
  plan.choices["ways"] = ways;
  if (plan.choices.count("pack") != 0) {
    plan.choices["vectors"] = survey.fits_one_vector() ? 1 : (survey.job.extended ? 4 : 8) / ways;
  }
  return plan;
}

Plan vector(const Survey& survey) {
  Plan plan = shared(survey, survey.rows.mean);
  plan.reason = concat("The schedule 'vector' gives ", plan.choices["ways"],
                       " lanes to each row, for a mean length of ", rounded(survey.rows.mean), ".");
  return plan;
}

std::optional<Plan> claim(const Survey& survey) {
  if (!survey.inspects()) return {};
  if (survey.job.extended) {
    Plan plan = plain(survey);
    plan.reason = "Extended sums leave no registers for rows that share their loads.";
    return plan;
  }
  if (!packs_whole(survey)) return {};
  if (survey.job.work != Work::kBatchedFold) return packed_csr(survey);
  // Only panels pack the operand of a batched fold.
  return survey.fits_one_vector() ? std::optional(plain(survey)) : std::nullopt;
}

std::optional<Plan> claim_segments(const Survey& survey) {
  constexpr int64_t kGiant = 1 << 15;
  const int64_t longest = survey.rows.longest;
  // Tiles of the dense operand already share out the transposed product.
  if (survey.job.transposed || longest < kGiant || longest < survey.pattern.entries() / 4)
    return {};
  Plan plan = plain(survey);
  plan.layout.format = "segments";
  plan.reason = concat("One row has ", longest, " of the ", survey.pattern.entries(),
                       " entries, so it is cut into segments that all threads share.");
  return plan;
}

std::vector<Plan> rivals(const Survey& survey) {
  const Plan plan = plain(survey);
  if (survey.job.widths.is_vector())
    return {with(plan, "lanes", 1), with(plan, "lanes", 4), with(plan, "lanes", 8)};
  if (survey.job.transposed || survey.shares_packing()) return {unclaimed(survey), plan};
  return {unclaimed(survey), plan, with(plan, "pack", 1)};
}

}  // namespace tulle::topi::formats::cpu_rows
