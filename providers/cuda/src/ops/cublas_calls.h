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

// y = alpha a b + beta addend + bias, for each matrix of a batch.
struct Product {
  Matrices a, b, y;
  int64_t batch = 1;
  float alpha = 1;
  float beta = 0;
  // Laid out as `y` is.
  Place addend = {};
  // One element for each column.
  Place bias = {};
  // cuBLASLt's is known to turn NaN into 0, so only a candidate that is checked may ask for it.
  bool relu = false;
  // Whether `y` is float32, whatever the operation's type.
  bool is_in_float = false;

  int64_t Depth() const { return a.transposed ? a.rows : a.columns; }
};

// By the suggestion that the launcher's candidate names. Throws `Unsuitable` if there is none.
void MultiplyWithCublas(Launcher& l, const Product& product);

}  // namespace epforge::cuda
