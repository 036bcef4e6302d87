// What convolutions and pools share. They are channels-last by now.
#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

void DescribeAxes(const Launcher& l, SlidingAxis (&axes)[kSpatialAxes]);

inline bool HasAxesForCudnn(const Launcher& l) { return l.op.As<Window>().kernel.size() <= 2; }

}  // namespace epforge::cuda
