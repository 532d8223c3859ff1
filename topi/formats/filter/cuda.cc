// A thread sums one element of a sparse convolution, and reads the input in place. Adjacent threads
// share an output channel, so they read the same entries and adjacent pixels.
#include "formats/filter/filter.h"
#include "schedule/cuda/threads.h"

namespace tulle::topi::formats {

void convolve_on_gpu(Schedule& schedule, Stage result, const ConvolutionStages& stages) {
  const Axis thread = cuda::one_thread_each(result, result.op().axes());
  schedule[stages.patch].compute_inline();
  schedule[stages.panel_sums].compute_at(result, thread);
}

}  // namespace tulle::topi::formats
