#include "nn/cube.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace cann_emulator {
namespace {

// The compiler maps this to whatever vectors the target's baseline has.
using Lanes = float __attribute__((vector_size(16)));

// A tile of the result fits the registers, and a block of each operand the caches.
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 8;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;

// The two inner loops touch only memory that was checked at the launch, and would be many times
// slower with sanitizers.
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

// Lays `count` columns of `depth` rows out one row after the other, with zeros up to `kWidth`.
template <int64_t kWidth>
UNSANITIZED void Pack(Matrix matrix, int64_t depth, int64_t count, float* packed) {
  for (int64_t row = 0; row < depth; ++row, packed += kWidth) {
    const float* source = matrix.data + row * matrix.row_stride;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kWidth; ++i) {
      packed[i] = i < count ? source[i * matrix.column_stride] : 0;
    }
  }
}

UNSANITIZED void MultiplyTile(int64_t depth, const float* a, const float* b, float* tile) {
  Lanes sums[kTileRows][2] = {};
  for (int64_t step = 0; step < depth; ++step, a += kTileRows, b += kTileColumns) {
    const Lanes left = {b[0], b[1], b[2], b[3]};
    const Lanes right = {b[4], b[5], b[6], b[7]};
#pragma GCC unroll 4
    for (int64_t row = 0; row < kTileRows; ++row) {
      sums[row][0] += a[row] * left;
      sums[row][1] += a[row] * right;
    }
  }
  std::memcpy(tile, sums, sizeof sums);
}

// HF32 has the range of fp32; it is given the 10 fraction bits of fp16 here.
float ToHf32(float value) {
  if (!std::isfinite(value)) return value;
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  bits = (bits + 0xFFF + (bits >> 13 & 1)) & ~uint32_t{0x1FFF};
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

}  // namespace

Precision CubePrecision(bool has_float, aclDataType type, int8_t cube_math_type) {
  Require(cube_math_type >= kKeepType && cube_math_type <= kUseHf32, "cubeMathType is not 0 to 3");
  Require(cube_math_type != kUseHf32 || (has_float && type == ACL_FLOAT),
          "cubeMathType 3 needs float and a chip with HF32");
  if (type != ACL_FLOAT) return Precision::kAsStored;
  if (cube_math_type == kKeepType) {
    Require(has_float, "this chip cannot keep float: cubeMathType must be 1 or 2");
    return Precision::kAsStored;
  }
  return has_float && cube_math_type != kUseFp16 ? Precision::kHf32 : Precision::kFp16;
}

void RoundOperand(Precision precision, std::vector<float>& values) {
  if (precision == Precision::kFp16) RoundTo(ACL_FLOAT16, values);
  if (precision == Precision::kHf32) {
    for (float& value : values) value = ToHf32(value);
  }
}

void WriteResult(Precision precision, std::vector<float>& values, const Tensor& out) {
  if (precision == Precision::kFp16) RoundTo(ACL_FLOAT16, values);
  Write(values, out);
}

CubeOperand::CubeOperand(const Tensor& tensor, Precision precision)
    : stored_(reinterpret_cast<const float*>(tensor.data)) {
  if (tensor.type == ACL_FLOAT && precision == Precision::kAsStored) return;
  converted_ = Read<float>(DenseTensor(tensor.data, tensor.type, {tensor.Span()}));
  RoundOperand(precision, converted_);
}

void AddProduct(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c, int64_t c_stride) {
  std::vector<float> packed_b(std::min(k, kBlockDepth) * std::min(n + kTileColumns, kBlockColumns));
  float packed_a[kBlockDepth * kTileRows];
  float tile[kTileRows * kTileColumns];

  for (int64_t first = 0; first < n; first += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, n - first);
    for (int64_t step = 0; step < k; step += kBlockDepth) {
      const int64_t depth = std::min(kBlockDepth, k - step);
      for (int64_t column = 0; column < columns; column += kTileColumns) {
        const float* corner = b.data + step * b.row_stride + (first + column) * b.column_stride;
        Pack<kTileColumns>({corner, b.row_stride, b.column_stride}, depth, columns - column,
                           &packed_b[column * depth]);
      }
      for (int64_t row = 0; row < m; row += kTileRows) {
        const int64_t height = std::min(kTileRows, m - row);
        const float* corner = a.data + row * a.row_stride + step * a.column_stride;
        Pack<kTileRows>({corner, a.column_stride, a.row_stride}, depth, height, packed_a);
        for (int64_t column = 0; column < columns; column += kTileColumns) {
          MultiplyTile(depth, packed_a, &packed_b[column * depth], tile);
          const int64_t width = std::min(kTileColumns, columns - column);
          for (int64_t i = 0; i < height; ++i) {
            float* target = c + (row + i) * c_stride + first + column;
            for (int64_t j = 0; j < width; ++j) target[j] += tile[i * kTileColumns + j];
          }
        }
      }
    }
  }
}

}  // namespace cann_emulator
