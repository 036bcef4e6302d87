// Copies and pads that several kernels need. They take tensors of any rank.
#pragma once

#include "kernels/launcher.h"

namespace epforge::cann {

// The two have one shape, and may be views and differ in type.
void Copy(Launcher& l, const Tensor& from, const Tensor& to);
void CopyView(Launcher& l, const Tensor& from, View view, const Tensor& to);
// A tensor that is just the elements of this one, if it can be written as a whole one.
std::optional<Tensor> RunOf(const Tensor& tensor);
// The elements of `tensor` as a contiguous tensor of `type`. It copies only if it has to.
Tensor Packed(Launcher& l, const Tensor& tensor, DataType type);

// The part of `tensor` that has `extents` elements from `starts` on.
Tensor Crop(const Tensor& tensor, const Shape& starts, const Shape& extents);
// Covers `shape` with boxes of `extents`, or less at its edges.
void ForEachBox(const Shape& shape, const Shape& extents,
                const std::function<void(const Shape& starts, const Shape& extents)>& visit);

void PadInto(Launcher& l, const Tensor& from, const Padding& padding, const Tensor& to);
// Pads the spatial axes into a temporary, unless there is nothing to add.
Tensor PadImage(Launcher& l, const Tensor& image, const Shape& begin, const Shape& end,
                Number value);

}  // namespace epforge::cann
