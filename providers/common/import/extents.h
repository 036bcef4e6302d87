// Steps for importers, which do not know shapes yet. An extent here is a list of one int64, which
// each plan computes on the host.
#pragma once

#include "import/builder.h"

namespace epforge {

// `axis` may count from the end.
ValueId Extent(Builder& b, ValueId x, int64_t axis);
// Joins extents and lists of them.
ValueId List(Builder& b, Builder::Values extents);
// 0, 1, 2 and so on, below `extent`.
ValueId Counting(Builder& b, ValueId extent);

// Refuses the node unless the input's rank is known and within the bounds.
size_t RequireRank(const Builder& b, size_t input, size_t least, size_t most);

ValueId Unsqueezed(Builder& b, ValueId x, const Shape& axes);
ValueId Squeezed(Builder& b, ValueId x, const Shape& axes);
ValueId Permuted(Builder& b, ValueId x, Shape order);
ValueId Taken(Builder& b, ValueId x, ValueId indices, int64_t axis = 0);
// As ONNX's Slice along one axis. Without an `end` it goes as far as it can.
ValueId Cut(Builder& b, ValueId x, int64_t axis, ValueId start, ValueId end = kNoValue,
            int64_t step = 1);
// Element `index` of the first axis, without that axis.
ValueId Item(Builder& b, ValueId x, int64_t index);
// Pads one axis. `pads` lists how much comes before and after.
ValueId Extended(Builder& b, ValueId x, int64_t axis, ValueId pads, Number value);

}  // namespace epforge
