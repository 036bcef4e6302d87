#pragma once

#include "ops/launcher.h"

namespace epforge::cuda {

// Row-major matrices. `rows` and `columns` are as stored, before any transposition.
struct Matrices {
  Place data;
  int64_t rows;
  int64_t columns;
  // In elements. With 0, the whole batch shares one matrix.
  int64_t batch_stride = 0;
  bool transposed = false;
  // From one stored row to the next. It exceeds `columns` in a part of a matrix.
  int64_t row_stride = columns;

  // After any transposition.
  MatrixSteps Steps() const {
    return {batch_stride, transposed ? 1 : row_stride, transposed ? row_stride : 1};
  }
};

// y = alpha a b + beta addend + bias, for each matrix of a batch. cuBLASLt could fuse a Relu too,
// but that turns NaN into 0.
struct Product {
  Matrices a, b, y;
  int64_t batch = 1;
  float alpha = 1;
  float beta = 0;
  // Laid out as `y` is.
  Place addend = {};
  // One element for each column.
  Place bias = {};

  int64_t Depth() const { return a.transposed ? a.rows : a.columns; }
};

// Throws `Unsuitable` where cuBLASLt has no kernel for it.
void MultiplyWithCublas(Launcher& l, const Product& product);

}  // namespace epforge::cuda
