// The plainest way to lay loops over a GPU.
#pragma once

#include <vector>

#include "tulle/te/schedule.h"

namespace tulle::topi::cuda {

constexpr int64_t kBlockThreads = 256;

/// Gives each point of `loops` a thread, and returns the loop of a block's threads, if there is
/// one.
inline Axis one_thread_each(Stage& stage, const std::vector<Axis>& loops) {
  if (loops.empty()) return {};
  const auto [block, thread] = stage.split(stage.fuse(loops), kBlockThreads);
  stage.bind(block, LoopKind::kBlockX).bind(thread, LoopKind::kThreadX);
  return thread;
}

}  // namespace tulle::topi::cuda
