#pragma once

#include "chip.h"
#include "runtime.h"

namespace epforge::cann {

// `chip` and `captures` outlive the stream. It clears the latter if CANN refuses a capture.
std::unique_ptr<Stream> CreateStream(std::shared_ptr<Npu> npu, Chip& chip,
                                     std::atomic<bool>& captures);

}  // namespace epforge::cann
