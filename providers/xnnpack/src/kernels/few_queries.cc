#include "kernels/few_queries.h"

#include <cmath>

#include "simd/decoding.h"

namespace epforge::xnnpack {
namespace {

// It does not depend on the threads, so neither do the results.
constexpr size_t kKeysPerPart = 256;
constexpr size_t kFloatsPerLine = 16;

}  // namespace

const float* Operand::Read(size_t first, size_t count, float* room) const {
  if (!is_narrow) return reinterpret_cast<const float*>(data) + first;
  Decoding().from_float16(reinterpret_cast<const uint16_t*>(data) + first, room, count);
  return room;
}

void Operand::Write(size_t first, size_t count, const float* floats) const {
  if (is_narrow)
    return Decoding().to_float16(floats, reinterpret_cast<uint16_t*>(data) + first, count);
  std::copy_n(floats, count, reinterpret_cast<float*>(data) + first);
}

FewQueries::FewQueries(const Lowering& lowering)
    : graph_(lowering.graph),
      op_(lowering.op),
      sizes_(graph_, op_),
      rows_(sizes_.RowsOfGroup()),
      threads_(lowering.threads) {}

// The scores, then room to convert the queries, and the keys or the values.
size_t FewQueries::FloatsPerThread() const {
  const size_t widest = std::max(sizes_.depth, sizes_.width);
  return RoundUp(rows_ * kKeysPerPart + (rows_ + kKeysPerPart) * widest, kFloatsPerLine);
}

// Each row's mean of the values, then each row's `Weighed`.
size_t FewQueries::FloatsPerPart() const {
  return RoundUp(rows_ * (sizes_.width + 2), kFloatsPerLine);
}

size_t FewQueries::ScratchBytes(size_t keys) const {
  const size_t parts = sizes_.groups * CeilDivide(keys, kKeysPerPart);
  return (threads_ * FloatsPerThread() + parts * FloatsPerPart()) * sizeof(float);
}

void FewQueries::Attend(const Frame& frame, const Masking& masking, size_t group, size_t first,
                        size_t count, float* room, float* result) const {
  const DecodingKernels& kernels = Decoding();
  float* const scores = room;
  const float* queries =
      Operand(graph_, frame, op_.inputs[0])
          .Read(group * rows_ * sizes_.depth, rows_ * sizes_.depth, room += rows_ * kKeysPerPart);
  room += rows_ * sizes_.depth;
  const auto cached = [&](size_t input, size_t width) {
    return Operand(graph_, frame, op_.inputs[input])
        .Read((group * sizes_.keys + first) * width, count * width, room);
  };
  kernels.score(queries, rows_, cached(1, sizes_.depth), count, sizes_.depth, scores);
  auto* weighed = reinterpret_cast<Weighed*>(result + rows_ * sizes_.width);
  for (size_t row = 0; row < rows_; ++row) {
    masking.Apply(group * rows_ + row, first, count, scores + row * count);
    weighed[row] = kernels.weigh(scores + row * count, count);
  }
  kernels.mix(scores, rows_, cached(2, sizes_.width), count, sizes_.width, result);
}

void FewQueries::Join(const Frame& frame, const Masking& masking, size_t group, float* results,
                      float* room) const {
  const auto [first, end] = masking.KeysOf(group);
  const size_t parts = CeilDivide(end - first, kKeysPerPart);
  const size_t width = sizes_.width;
  const size_t stride = FloatsPerPart();
  for (size_t row = 0; row < rows_; ++row) {
    const auto weighed = [&](size_t part) -> Weighed& {
      return reinterpret_cast<Weighed*>(results + part * stride + rows_ * width)[row];
    };
    float greatest = -INFINITY;
    for (size_t part = 0; part < parts; ++part)
      greatest = std::max(greatest, weighed(part).greatest);
    float total = 0;
    for (size_t part = 0; part < parts; ++part) {
      total += weighed(part).sum *= std::exp(weighed(part).greatest - greatest);
    }
    std::fill_n(room, width, 0.0f);
    const auto add = [&](const float* terms, float factor) {
      for (size_t i = 0; i < width; ++i) room[i] += factor * terms[i];
    };
    if (masking.ZeroesNan() && std::isnan(total)) {
      // A value that is not finite still shows.
      const float* values = frame.At<float>(op_.inputs[2]) + group * sizes_.keys * width;
      for (size_t key = first; key < end; ++key) add(values + key * width, 0);
    } else if (!masking.IsBlind(group * rows_ + row)) {
      for (size_t part = 0; part < parts; ++part) {
        add(results + part * stride + row * width, weighed(part).sum / total);
      }
    }
    Operand(graph_, frame, op_.output).Write((group * rows_ + row) * width, width, room);
  }
}

void FewQueries::Run(const Frame& frame, const Masking& masking, size_t keys) const {
  const size_t parts = CeilDivide(keys, kKeysPerPart);
  const auto room = [&](size_t thread) {
    return reinterpret_cast<float*>(frame.scratch) + thread * FloatsPerThread();
  };
  const auto results = [&](size_t group) {
    return room(threads_) + group * parts * FloatsPerPart();
  };
  frame.threads.For(sizes_.groups * parts, [&](size_t task, size_t thread) {
    const size_t group = task / parts;
    const auto [first, end] = masking.KeysOf(group);
    const size_t start = first + task % parts * kKeysPerPart;
    if (start >= end) return;
    Attend(frame, masking, group, start, std::min(kKeysPerPart, end - start), room(thread),
           results(group) + task % parts * FloatsPerPart());
    if (parts == 1) Join(frame, masking, group, results(group), room(thread));
  });
  for (int64_t group = 0; parts > 1 && group < sizes_.groups; ++group) {
    Join(frame, masking, group, results(group), room(0));
  }
}

}  // namespace epforge::xnnpack
