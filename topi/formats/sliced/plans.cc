// When the planner chooses the format "sliced", and with which parameters.
#include <cmath>

#include "formats/sliced/sliced.h"
#include "schedule/powers_of_two.h"
#include "tulle/base/error.h"

namespace tulle::topi::formats::slice_format {
namespace {

int64_t first_cache_elements(const Survey& survey) {
  return power_of_two_above(
      0.6 * static_cast<double>(survey.target.l1_bytes) / survey.job.dense_type.bytes(), 1024,
      1 << 16);
}

Plan usual_plan(const Survey& survey) {
  // Two vectors of doubles share a slot's overhead, and hide each other's latency. The parts of
  // complex numbers already are two.
  const int64_t bytes = survey.target.vector_bytes;
  const int64_t fewest = bytes < 32 ? 4 : bytes < 64 || survey.job.dense_type.is_complex() ? 8 : 16;
  const int64_t lanes = std::clamp<int64_t>(survey.lanes, fewest, 16);
  // A diagonal of two vectors pays only if it is well filled.
  const int64_t least_on_diagonal =
      lanes > survey.lanes ? std::min<int64_t>(lanes * 3 / 4, 8) : lanes * 3 / 8;
  // Diagonals need masked loads. 16-byte vectors lack them, and those of 32 for narrow elements.
  const bool masks_loads =
      survey.target.vector_bytes >= (survey.job.dense_type.bits < 32 ? 64 : 32);
  const double share = masks_loads ? estimate_diagonal_share(survey.pattern, lanes, lanes / 2) : 0;
  const bool diagonals = share >= 0.3;
  // Cutting rows at panels keeps the vector in the first cache, but pays only if pieces stay
  // long.
  const int64_t panel = first_cache_elements(survey);
  const bool cuts = !diagonals && survey.pattern.columns > panel &&
                    survey.density * static_cast<double>(panel) >= 3;
  // Enough rows to sort into even slices, and enough windows to share among threads.
  const double wanted = std::min((cuts ? 65536 : 32768) / survey.rows.mean,
                                 static_cast<double>(survey.pattern.rows) / 24);
  return {{"sliced",
           {{"lanes", lanes},
            {"window", power_of_two_above(wanted, 64, cuts ? 2048 : 1024)},
            {"panel", cuts ? panel : 0},
            {"diagonal", diagonals ? least_on_diagonal : 0}}},
          {},
          survey.kernel_widths(),
          concat(survey.job.widths.is_vector() ? "One vector offers" : "A few long vectors offer",
                 " nothing to reuse, so rows of similar length run side by side",
                 diagonals ? concat(". About ", std::lround(100 * share),
                                    "% of the entries lie on long diagonals, which need no gather.")
                           : ".")};
}

}  // namespace

std::optional<Plan> claim(const Survey& survey) {
  const Job& job = survey.job;
  // Packing would pad a few long vectors to many times their size.
  const bool takes_columns_singly =
      job.transposed && job.widths.most <= 4 && survey.shares_packing();
  if (!survey.inspects() || !(job.widths.is_vector() || takes_columns_singly)) return {};
  return usual_plan(survey);
}

std::vector<Plan> rivals(const Survey& survey, const Plan& /*first*/) {
  if (!survey.inspects() || !survey.job.widths.is_vector()) return {};
  const Plan usual = usual_plan(survey);
  const Choices& given = usual.layout.parameters;
  std::vector<Plan> plans{usual};
  const auto add = [&](const char* name, int64_t value) {
    plans.push_back(with(usual, name, value));
  };
  add("diagonal", given.at("diagonal") == 0 ? given.at("lanes") / 2 : 0);
  if (survey.pattern.columns > first_cache_elements(survey))
    add("panel", given.at("panel") != 0 ? 0 : first_cache_elements(survey));
  add("window", std::min<int64_t>(4 * given.at("window"), 4096));
  add("window", std::max<int64_t>(given.at("window") / 4, 32));
  if (given.at("diagonal") != 0) {
    add("diagonal", given.at("lanes") / 4);
    add("diagonal", given.at("lanes") * 5 / 8);
  }
  return plans;
}

}  // namespace tulle::topi::formats::slice_format
