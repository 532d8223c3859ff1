// A thread sums one element of a sparse convolution, and reads the input in place. Adjacent threads
// share an output channel, so they read the same entries and adjacent pixels.
#include "ops/sparse_convolution.h"

#include "schedule/cuda/threads.h"

namespace tulle::topi::cuda {

void schedule_sparse_convolution(Schedule& schedule, Stage result,
                                 const SparseConvolutionStages& stages) {
  const Axis thread = one_thread_each(result, result.op().axes());
  schedule[stages.patch].compute_inline();
  if (stages.sums.defined()) {
    Stage sums = schedule[stages.sums].compute_at(result, thread);
    schedule[stages.panel_sums].compute_at(sums, sums.op().reduce_axes()[0]);
  } else {
    schedule[stages.panel_sums].compute_at(result, thread);
  }
}

}  // namespace tulle::topi::cuda
