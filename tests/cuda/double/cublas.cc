// cuBLASLt's handle and its two computing calls. Descriptors are the real library's, which checks
// the size of each attribute.

#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "machine.h"

using namespace gpu_double;

struct cublasLtContext {};

namespace {

constexpr size_t kWorkspaceAlignment = 256;
constexpr size_t kBiasAlignment = 16;
// A grid's second axis of the smallest tiles.
constexpr int64_t kMaxSide = 65535 * 16;

cublasStatus_t Call(const char* name, const Work& body) {
  return static_cast<cublasStatus_t>(Guard(name, CUBLAS_STATUS_INVALID_VALUE, body));
}

template <class T, class Getter, class Descriptor, class Attribute>
T Get(Getter getter, Descriptor descriptor, Attribute attribute) {
  T value;
  size_t written = 0;
  Require(getter(descriptor, attribute, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS,
          "cuBLASLt does not give an attribute");
  return value;
}

#define LAYOUT(T, name) Get<T>(cublasLtMatrixLayoutGetAttribute, l, CUBLASLT_MATRIX_LAYOUT_##name)
#define OPERATION(T, name) \
  Get<T>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_##name)
#define PREFERENCE(T, name) \
  Get<T>(cublasLtMatmulPreferenceGetAttribute, preference, CUBLASLT_MATMUL_PREF_##name)

// A batch of column-major matrices, after any transposition.
struct Matrices {
  uint32_t type;
  bool half;
  int64_t rows, columns, row_step, column_step, batch, batch_step;

  explicit Matrices(cublasLtMatrixLayout_t l, bool transposed = false)
      : type(LAYOUT(uint32_t, TYPE)),
        half(type == CUDA_R_16F),
        rows(LAYOUT(uint64_t, ROWS)),
        columns(LAYOUT(uint64_t, COLS)),
        row_step(1),
        column_step(LAYOUT(int64_t, LD)),
        batch(LAYOUT(int32_t, BATCH_COUNT)),
        batch_step(LAYOUT(int64_t, STRIDED_BATCH_OFFSET)) {
    Require(LAYOUT(int32_t, ORDER) == CUBLASLT_ORDER_COL, "epilogues need column-major order");
    Require(rows > 0 && columns > 0 && column_step >= rows, "a bad layout");
    Require(batch <= 65535, "the batch is too large");
    Require(std::max({rows, columns, column_step}) <= INT32_MAX, "an extent is past an int");
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(row_step, column_step);
  }

  int64_t At(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_step + row * row_step + column * column_step;
  }
  Reals In(const void* data, size_t alignment) const {
    const Reals reals{data, half};
    RequireDeviceMemory(data, reals.width() * (At(batch - 1, rows - 1, columns - 1) + 1),
                        alignment);
    Require(batch == 1 || reals.width() * batch_step % alignment == 0, "a matrix is misaligned");
    return reals;
  }
};

// What the heuristic was promised, which the algorithm that it chose then relies on.
struct Algorithm {
  uint32_t alignments[4];
  size_t workspace;
  // Among the suggestions, from 1.
  int place;
};

// The rules are those that cuBLAS documents for integers in the regular order.
void MultiplyBytes(const Matrices& a, const void* a_data, const Matrices& b, const void* b_data,
                   const Matrices& d, void* d_data, const Algorithm& algorithm,
                   cudaStream_t stream) {
  Require(b.type == CUDA_R_8I && d.type == CUDA_R_32I, "a misfit");
  Require(a.column_step == 1 && b.row_step == 1, "only the first factor of bytes is transposed");
  Require(a.rows % 4 == 0 && a.columns % 4 == 0 && a.row_step % 4 == 0 && b.column_step % 4 == 0,
          "bytes come in fours");
  const auto check = [&](const Matrices& m, const void* data, size_t width, size_t alignment) {
    Require(alignment >= 4 && (m.batch == 1 || width * m.batch_step % alignment == 0),
            "a matrix is misaligned");
    RequireDeviceMemory(data, width * (m.At(m.batch - 1, m.rows - 1, m.columns - 1) + 1),
                        alignment);
  };
  check(a, a_data, 1, algorithm.alignments[0]);
  check(b, b_data, 1, algorithm.alignments[1]);
  check(d, d_data, 4, algorithm.alignments[3]);
  Launch(stream, "cublas_bytes", [=] {
    for (int64_t i = 0; i < d.batch * d.columns * d.rows; ++i) {
      const int64_t matrix = i / d.rows / d.columns, column = i / d.rows % d.columns;
      const auto* left = static_cast<const int8_t*>(a_data) + a.At(matrix, i % d.rows, 0);
      const auto* right = static_cast<const int8_t*>(b_data) + b.At(matrix, 0, column);
      static_cast<int32_t*>(d_data)[d.At(matrix, i % d.rows, column)] =
          std::inner_product(left, left + a.columns, right, int64_t{0});
    }
  });
}

}  // namespace

extern "C" {

// Tuning's choices hold for one version, so with another a test starts without any.
size_t cublasLtGetVersion() { return Setting("CUBLAS_VERSION", 1); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return Call("cublasLtCreate", [&] {
    RequireContext();
    RequireNoCapture();
    StartLibrary();
    *handle = new cublasLtContext;
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return Call("cublasLtDestroy", [&] {
    RequireContext();
    RequireNoCapture();
    delete handle;
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  return Call("cublasLtMatmulAlgoGetHeuristic", [&] {
    const uint32_t schemes = PREFERENCE(uint32_t, REDUCTION_SCHEME_MASK);
    Require(!Matrices(a).half || schemes == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
            "a split sum could be rounded to float16");
    const bool thin = Matrices(a).rows == 1 || Matrices(a).columns == 1;
    if (thin && OPERATION(uint32_t, EPILOGUE) != CUBLASLT_EPILOGUE_DEFAULT) {
      throw Status{CUBLAS_STATUS_INVALID_VALUE};
    }
    Algorithm algorithm{
        {PREFERENCE(uint32_t, MIN_ALIGNMENT_A_BYTES), PREFERENCE(uint32_t, MIN_ALIGNMENT_B_BYTES),
         PREFERENCE(uint32_t, MIN_ALIGNMENT_C_BYTES), PREFERENCE(uint32_t, MIN_ALIGNMENT_D_BYTES)},
        std::min<size_t>(PREFERENCE(uint64_t, MAX_WORKSPACE_BYTES), Matrices(a).rows % 3 * 1024),
        0};
    const bool is_plain = OPERATION(uint32_t, EPILOGUE) == CUBLASLT_EPILOGUE_DEFAULT;
    *found = Setting("EPILOGUES", 1) || is_plain ? std::min(wanted, Setting("SUGGESTIONS", 8)) : 0;
    for (int i = 0; i < *found; ++i) {
      algorithm.place = i + 1;
      results[i] = {{}, algorithm.workspace, CUBLAS_STATUS_SUCCESS, 1, {}};
      std::memcpy(&results[i].algo, &algorithm, sizeof algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout,
                              const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t bytes, cudaStream_t stream) {
  return Call("cublasLtMatmul", [&] {
    const Matrices a(a_layout, OPERATION(int32_t, TRANSA) == CUBLAS_OP_T);
    const Matrices b(b_layout, OPERATION(int32_t, TRANSB) == CUBLAS_OP_T);
    const Matrices c(c_layout), d(d_layout);
    Require(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns, "bad shapes");
    Require(d.rows <= kMaxSide && d.columns <= kMaxSide, "the result has too many tiles");
    for (const Matrices& m : {a, b, c}) Require(m.batch == d.batch, "a misfit");
    Require(a.half == b.half && c.half == d.half && (a.half || !d.half), "the types do not fit");
    const int32_t compute = OPERATION(int32_t, COMPUTE_TYPE);
    Algorithm algorithm;
    std::memcpy(&algorithm, chosen, sizeof algorithm);
    Require(bytes >= algorithm.workspace, "the workspace is too small");
    if (bytes) RequireDeviceMemory(workspace, bytes, kWorkspaceAlignment);
    if (a.type == CUDA_R_8I) {
      Require(compute == CUBLAS_COMPUTE_32I && OPERATION(int32_t, SCALE_TYPE) == CUDA_R_32I,
              "sums and factors must be int32");
      Require(*static_cast<const int32_t*>(alpha) == 1 && *static_cast<const int32_t*>(beta) == 0,
              "the double scales no integers");
      return MultiplyBytes(a, a_data, b, b_data, d, d_data, algorithm, stream);
    }
    const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && !a.half;
    Require(tf32 || compute == CUBLAS_COMPUTE_32F, "sums must be float32");
    Require(OPERATION(int32_t, SCALE_TYPE) == CUDA_R_32F, "factors must be float32");

    Reals left = a.In(a_data, algorithm.alignments[0]);
    Reals right = b.In(b_data, algorithm.alignments[1]);
    const Reals addend = c.In(c_data, algorithm.alignments[2]);
    const Reals result = d.In(d_data, algorithm.alignments[3]);

    const uint32_t epilogue = OPERATION(uint32_t, EPILOGUE);
    const bool has_bias = epilogue & CUBLASLT_EPILOGUE_BIAS;
    const bool relu = epilogue & CUBLASLT_EPILOGUE_RELU;
    const Reals bias{OPERATION(const void*, BIAS_POINTER), d.half};
    if (has_bias) RequireDeviceMemory(bias.data, bias.width() * d.rows, kBiasAlignment);
    const float gain = *static_cast<const float*>(alpha);
    const float weight = *static_cast<const float*>(beta);
    const std::string label = (relu ? "cublas_relu_" : "cublas_") + std::to_string(algorithm.place);
    const Fault fault = FaultOf(label);
    left.tf32 = right.tf32 = tf32 || fault == kRoundsOperands;
    Launch(stream, label, [=, keeps_nan = Setting("RELU_KEEPS_NAN", 0)] {
      if (bytes) std::memset(workspace, 0xff, bytes);
      const int64_t count = d.batch * d.columns * d.rows;
      for (int64_t i = TailStart(count); i < count; ++i) {
        const int64_t matrix = i / d.rows / d.columns, column = i / d.rows % d.columns;
        const int64_t row = i % d.rows;
        double sum = 0;
        // BLAS does not read the factors when alpha is 0.
        for (int64_t k = 0; gain != 0 && k < a.columns; ++k) {
          sum += left[a.At(matrix, row, k)] * right[b.At(matrix, k, column)];
        }
        sum = gain * sum + (weight == 0 ? 0 : weight * addend[c.At(matrix, row, column)]);
        if (has_bias) sum += bias[row];
        SetResult(result, d.At(matrix, row, column), relu ? Relu(sum, keeps_nan) : sum, fault,
                  i == count - 1);
      }
    });
  });
}

}  // extern "C"
