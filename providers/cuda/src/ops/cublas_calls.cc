// cuBLASLt is column-major, and so sees each of our matrices transposed. It computes y' = b' a'.

#include "ops/cublas_calls.h"

#include <algorithm>

#define DESCRIPTOR(kind, ...)                                              \
  CreateShared("cublasLt" #kind "Create", Nvidia().cublasLt##kind##Create, \
               Nvidia().cublasLt##kind##Destroy, ##__VA_ARGS__)
// `Type` is the one that cublasLt.h states for the attribute.
#define SET(kind, descriptor, attribute, Type, value)                                           \
  do {                                                                                          \
    const Type held = value;                                                                    \
    CALL_NVIDIA(cublasLt##kind##SetAttribute, descriptor.get(), attribute, &held, sizeof held); \
  } while (false)

namespace epforge::cuda {
namespace {

using Address = const void*;

// What NVIDIA recommends from Hopper on. Only what the chosen algorithm asks for is allocated.
constexpr uint64_t kMaxWorkspace = uint64_t{32} << 20;
// The heuristics assume this unless they are told less.
constexpr size_t kFullAlignment = 256;
// Many of its kernels put the batch on a grid's third axis.
constexpr int64_t kMaxBatch = 65535;
// And a side's tiles, of 16 or more, on its second. Parts of this size stay fully aligned.
constexpr int64_t kMaxSide = 65535 * 16 / kFullAlignment * kFullAlignment;

cudaDataType TypeOf(DataType type) {
  if (type == DataType::kFloat) return CUDA_R_32F;
  if (type == DataType::kFloat16) return CUDA_R_16F;
  if (type == DataType::kInt8) return CUDA_R_8I;
  if (type == DataType::kInt32) return CUDA_R_32I;
  Fail("cuBLASLt is given no matrices of the type ", Name(type));
}

bool OfBytes(const Launcher& l) { return l.op.kind == OpKind::kByteMatMul; }

DataType ResultType(const Launcher& l, const Product& p) {
  return p.is_in_float ? DataType::kFloat : l.Out().type;
}

auto DescribeLayout(const Matrices& m, DataType type, int64_t batch) {
  auto layout = DESCRIPTOR(MatrixLayout, TypeOf(type), m.columns, m.rows, /*ld=*/m.row_stride);
  if (batch > 1) {
    SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batch);
    SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, m.batch_stride);
  }
  return layout;
}

auto DescribeOperation(Launcher& l, const Product& p) {
  // Sums and factors are float32 for float16 too.
  const bool tf32 = l.stream.settings().tf32 && l.Out().type == DataType::kFloat;
  const cublasComputeType_t real = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  auto operation = DESCRIPTOR(MatmulDesc, OfBytes(l) ? CUBLAS_COMPUTE_32I : real,
                              OfBytes(l) ? CUDA_R_32I : CUDA_R_32F);
  const auto transposition = [](const Matrices& m) {
    return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, transposition(p.b));
  SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t, transposition(p.a));
  if (p.bias || p.relu) {
    SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
        (p.bias ? CUBLASLT_EPILOGUE_BIAS : 0) | (p.relu ? CUBLASLT_EPILOGUE_RELU : 0));
  }
  if (p.bias) {
    // The heuristics read only its alignment. Each launch sets the real address.
    const uintptr_t aligned = AlignmentOf(p.bias, kFullAlignment);
    SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, Address,
        reinterpret_cast<Address>(aligned));
  }
  return operation;
}

auto DescribePreference(Launcher& l, const Product& p, Place addend) {
  auto wish = DESCRIPTOR(MatmulPreference);
  SET(MatmulPreference, wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, kMaxWorkspace);
  // The other schemes round the parts of a split sum to float16.
  if (l.Out().type == DataType::kFloat16) {
    SET(MatmulPreference, wish, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  const auto align = [&](auto attribute, Place first, const Matrices& m) {
    const size_t width = SizeOf(&m == &p.y ? ResultType(l, p) : l.In(0).type);
    const Place second = first + (p.batch > 1 ? m.batch_stride * width : 0);
    SET(MatmulPreference, wish, attribute, uint32_t,
        AlignmentOf(first, AlignmentOf(second, kFullAlignment)));
  };
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.b.data, p.b);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.a.data, p.a);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, addend, p.y);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.y.data, p.y);
  return wish;
}

void MultiplyPart(Launcher& l, const Product& p) {
  const Place addend = p.addend ? p.addend : p.y.data;
  const auto operation = DescribeOperation(l, p);
  const auto a = DescribeLayout(p.a, l.In(0).type, p.batch);
  const auto b = DescribeLayout(p.b, l.In(0).type, p.batch);
  const auto y = DescribeLayout(p.y, ResultType(l, p), p.batch);
  const auto preference = DescribePreference(l, p, addend);
  const int wanted = std::max(l.candidate.number, 1);
  std::vector<cublasLtMatmulHeuristicResult_t> suggestions(wanted);
  int found = 0;
  const cublasStatus_t status = Nvidia().cublasLtMatmulAlgoGetHeuristic(
      l.stream.cublas(), operation.get(), b.get(), a.get(), y.get(), y.get(), preference.get(),
      wanted, suggestions.data(), &found);
  const cublasLtMatmulHeuristicResult_t best = suggestions.back();
  // It is known to turn down an epilogue so, for a weight of one row or column.
  if (status == CUBLAS_STATUS_INVALID_VALUE && (p.bias || p.relu)) throw Unsuitable();
  if (!IsSupported("cublasLtMatmulAlgoGetHeuristic", status) || found < wanted ||
      best.state != CUBLAS_STATUS_SUCCESS) {
    throw Unsuitable();
  }
  static constexpr int32_t kOne = 1;
  static constexpr int32_t kZero = 0;
  const bool of_bytes = OfBytes(l);
  l.Add([=, &stream = l.stream, workspace = l.Workspace(best.workspaceSize)](const Addresses& at) {
    if (p.bias) SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, Address, at(p.bias));
    const Address alpha = of_bytes ? Address{&kOne} : &p.alpha;
    const Address beta = of_bytes ? Address{&kZero} : &p.beta;
    return TRY_NVIDIA(cublasLtMatmul, stream.cublas(), operation.get(), alpha, at(p.b.data),
                      b.get(), at(p.a.data), a.get(), beta, at(addend), y.get(), at(p.y.data),
                      y.get(), &best.algo, at(workspace), best.workspaceSize, stream.handle());
  });
}

// The part of the product that begins at this matrix, row and column of its result.
Product PartOf(const Launcher& l, Product p, int64_t matrix, int64_t row, int64_t column) {
  const int64_t width = SizeOf(ResultType(l, p));
  const int64_t factor_width = SizeOf(l.In(0).type);
  p.batch = std::min(p.batch - matrix, kMaxBatch);
  p.y.rows = std::min(p.y.rows - row, kMaxSide);
  p.y.columns = std::min(p.y.columns - column, kMaxSide);
  (p.a.transposed ? p.a.columns : p.a.rows) = p.y.rows;
  (p.b.transposed ? p.b.rows : p.b.columns) = p.y.columns;
  const auto offset = [&](const Matrices& m, int64_t down, int64_t across) {
    const MatrixSteps steps = m.Steps();
    return (matrix * steps.batch + down * steps.row + across * steps.column) *
           (&m == &p.y ? width : factor_width);
  };
  p.a.data = p.a.data + offset(p.a, row, 0);
  p.b.data = p.b.data + offset(p.b, 0, column);
  p.y.data = p.y.data + offset(p.y, row, column);
  p.addend = p.addend + offset(p.y, row, column);
  p.bias = p.bias + column * width;
  return p;
}

}  // namespace

void MultiplyWithCublas(Launcher& l, const Product& p) {
  // With an alpha of 0, BLAS does not read the factors, and so would lose their NaN.
  if (p.alpha == 0) throw Unsuitable();
  if (std::max({p.Depth(), p.a.row_stride, p.b.row_stride, p.y.row_stride}) > INT32_MAX) {
    throw Unsuitable();
  }
  for (int64_t matrix = 0; matrix < p.batch; matrix += kMaxBatch) {
    for (int64_t row = 0; row < p.y.rows; row += kMaxSide) {
      for (int64_t column = 0; column < p.y.columns; column += kMaxSide) {
        MultiplyPart(l, PartOf(l, p, matrix, row, column));
      }
    }
  }
}

}  // namespace epforge::cuda
