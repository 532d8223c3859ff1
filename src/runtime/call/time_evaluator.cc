#include "tulle/runtime/time_evaluator.h"

#include <algorithm>
#include <cmath>

#include "runtime/arrays/device_api.h"
#include "runtime/call/call.h"
#include "tulle/base/error.h"

namespace tulle::runtime {

TimeEvaluator::TimeEvaluator(Function function, TimingOptions options, Device device)
    : function_(std::move(function)), options_(options) {
  if (options.number < 1 || options.repeat < 1) {
    throw ValueError("time_evaluator: number and repeat must be at least 1, but are ",
                     options.number, " and ", options.repeat);
  }
  if (!std::isfinite(options.min_repeat_ms) || options.min_repeat_ms < 0) {
    throw ValueError("time_evaluator: min_repeat_ms must be finite and at least 0, but is ",
                     options.min_repeat_ms);
  }
  if (!device.exists()) {
    throw ValueError("time_evaluator: device ", device.name(), " is not available");
  }
}

std::vector<double> TimeEvaluator::call(const Value* arguments, int count) const {
  // The clock is that of the device that does the work, whichever one was named.
  const Device device = gpu_among(arguments, count).value_or(Device::cpu());
  const auto seconds_for = [&](int64_t calls) {
    return DeviceApi::of(device).time(device.id, [&] {
      for (int64_t i = 0; i < calls; ++i) function_.call(arguments, count);
    });
  };
  seconds_for(1);

  const double shortest = options_.min_repeat_ms / 1e3;
  int64_t calls = options_.number;
  std::vector<double> results;
  while (static_cast<int>(results.size()) < options_.repeat) {
    const double seconds = seconds_for(calls);
    if (seconds >= shortest) {
      results.push_back(seconds / calls);
    } else {
      // Aim past the mark, so that noise does not discard the next measurement too.
      calls = static_cast<int64_t>(std::ceil(calls * std::min(1.25 * shortest / seconds, 100.0)));
    }
  }
  return results;
}

}  // namespace tulle::runtime
