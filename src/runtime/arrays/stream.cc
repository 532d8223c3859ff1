// Which stream each thread has chosen. What needs the driver is in cuda/stream_order.cc.
#include "tulle/runtime/stream.h"

#include <utility>
#include <vector>

namespace tulle::runtime {
namespace {

thread_local std::vector<std::pair<Device, std::optional<Stream>>> choices;

}  // namespace

std::optional<Stream> chosen_stream(Device device) {
  for (const auto& [place, stream] : choices) {
    if (place == device) return stream;
  }
  return {};
}

std::optional<Stream> choose_stream(Device device, std::optional<Stream> stream) {
  if (stream == Stream{0}) stream = kLegacyStream;
  for (auto& [place, chosen] : choices) {
    if (place == device) return std::exchange(chosen, stream);
  }
  choices.emplace_back(device, stream);
  return {};
}

StreamScope::StreamScope(Device device, Stream stream)
    : device_(device), outer_(choose_stream(device, stream)) {}

StreamScope::~StreamScope() { choose_stream(device_, outer_); }

}  // namespace tulle::runtime
