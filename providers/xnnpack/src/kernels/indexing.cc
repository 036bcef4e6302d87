// Scatter, ArgSort and CumSum.

#include <cstring>

#include "kernels/rows.h"

namespace epforge::xnnpack {
namespace {

template <class T>
T Merged(Merge merge, T old, T update) {
  // Integers wrap around.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (merge == Merge::kAdd) return Wide(old) + Wide(update);
  if (merge == Merge::kMul) return Wide(old) * Wide(update);
  const bool wins = merge == Merge::kMax ? update > old : update < old;
  return wins || update != update ? update : old;
}

// In the order of the indices, so the last of several updates stays, as in ORT.
void Scatter(Lowering& lowering) {
  lowering.run = [&graph = lowering.graph, &op = lowering.op](const Frame& frame) {
    const DataType type = graph.TypeOf(op.output);
    const Merge merge = op.As<Merging>().merge;
    const int64_t width = graph.ShapeOf(op.output)[1];
    const size_t bytes = width * SizeOf(type);
    std::memcpy(frame.At(op.output), frame.At(op.inputs[0]), graph.BytesOf(op.output));
    for (int64_t i = 0, count = graph.CountOf(op.inputs[1]); i < count; ++i) {
      char* row = frame.At(op.output) + frame.At<int64_t>(op.inputs[1])[i] * bytes;
      const char* update = frame.At(op.inputs[2]) + i * bytes;
      if (merge == Merge::kReplace) {
        std::memcpy(row, update, bytes);
        continue;
      }
      WithType(type, [&](auto zero) {
        using T = decltype(zero);
        T* y = reinterpret_cast<T*>(row);
        std::transform(y, y + width, reinterpret_cast<const T*>(update), y,
                       [merge](T old, T given) { return Merged(merge, old, given); });
      });
    }
  };
}

// An integer that sorts as `x` does.
template <class T>
int64_t RankOf(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    int32_t bits;
    std::memcpy(&bits, &x, sizeof bits);
    return x != x ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
  }
}

void ArgSort(Lowering& lowering) {
  using Entry = std::pair<int64_t, int64_t>;
  const Op& op = lowering.op;
  const Ranking form = op.As<Ranking>();
  const size_t rows = lowering.InputShape()[0];
  const int64_t length = lowering.InputShape()[1];
  lowering.scratch_bytes = std::min(lowering.threads, rows) * length * sizeof(Entry);
  lowering.run = [=, &op, type = lowering.graph.TypeOf(op.inputs[0])](const Frame& frame) {
    frame.threads.For(rows, [&](size_t row, size_t thread) {
      Entry* entries = reinterpret_cast<Entry*>(frame.scratch) + thread * length;
      WithType(type, [&](auto zero) {
        const auto* x = frame.At<decltype(zero)>(op.inputs[0]) + row * length;
        for (int64_t i = 0; i < length; ++i) {
          entries[i] = {form.descending ? ~RankOf(x[i]) : RankOf(x[i]), i};
        }
      });
      std::nth_element(entries, entries + form.count - 1, entries + length);
      std::sort(entries, entries + form.count);
      std::transform(entries, entries + form.count, frame.At<int64_t>(op.output) + row * form.count,
                     [](const Entry& entry) { return entry.second; });
    });
  };
}

void CumSum(Lowering& lowering) {
  const Op& op = lowering.op;
  const Scanning form = op.As<Scanning>();
  const Shape around = AroundAxis(lowering.InputShape(), form.axis);
  WithType(lowering.graph.TypeOf(op.output), [&](auto zero) {
    using T = decltype(zero);
    // In double, so that the rounding does not grow with the length.
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    lowering.scratch_bytes = around[2] * sizeof(Sum);
    lowering.run = [=, &op, extent = around[1], inner = around[2]](const Frame& frame) {
      Sum* sums = reinterpret_cast<Sum*>(frame.scratch);
      for (int64_t outer = 0; outer < around[0]; ++outer) {
        std::fill_n(sums, inner, 0);
        for (int64_t step = 0; step < extent; ++step) {
          const int64_t first =
              (outer * extent + (form.reverse ? extent - 1 - step : step)) * inner;
          const T* x = frame.At<T>(op.inputs[0]) + first;
          T* y = frame.At<T>(op.output) + first;
          for (int64_t i = 0; i < inner; ++i) {
            const Sum before = sums[i];
            sums[i] += x[i];
            y[i] = form.exclusive ? before : sums[i];
          }
        }
      }
    };
  });
}

const KernelRegistration kRegistration{
    {OpKind::kArgSort, kNumbers, ArgSort},
    {OpKind::kCumSum, {DataType::kFloat, kIndices}, CumSum},
    {OpKind::kScatter, kImportedTypes, Scatter},
};

}  // namespace
}  // namespace epforge::xnnpack
