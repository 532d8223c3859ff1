#include "schedule/contraction.h"

namespace tulle::topi {

Tensor ContractionNest::place(const Placing& placing) const {
  Schedule& schedule = placing.schedule;
  const Stage sums = schedule[schedule.cache_write(placing.group.product, "local")[0]];
  if (placing.target.is_cuda()) {
    cuda::schedule_contraction(schedule, placing.result(), sums, *this);
  } else {
    cpu::schedule_contraction(placing, sums, *this);
  }
  return {};
}

}  // namespace tulle::topi
