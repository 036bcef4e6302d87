// What a plan may make of the kinds whose parts depend on shapes. A backend is asked about these
// before shapes are known, and a reduced build keeps them. Views, Transpose and Expand go without
// saying. A plan fails if a decomposition emits a kind that its row lacks.
#pragma once

#include "graph/kinds.h"

namespace epforge {

struct Parts {
  OpKind whole;
  // By the type that they work on: the first input's, int64, bool and float.
  KindSet values;
  KindSet indices = {};
  KindSet flags = {};
  KindSet reals = {};

  constexpr KindSet All() const { return {values, indices, flags, reals}; }
};

namespace parts {

using K = OpKind;

inline constexpr KindSet kArithmetic{K::kAdd, K::kSub, K::kMul};
inline constexpr KindSet kPositions{K::kGather, K::kSlice, K::kAdd};

inline constexpr Parts kTable[] = {
    {K::kAppend, {K::kSlice, K::kConcat, K::kPad}},
    {K::kAttention,
     {K::kMatMul, K::kSoftmax, K::kAdd, K::kMul, K::kWhere, K::kEqual, K::kSlice, K::kConcat},
     {},
     K::kSlice},
    {K::kCausalAttention,
     {K::kSlice, K::kConcat, K::kCast},
     {},
     K::kAnd,
     {K::kMatMul, K::kSoftmax, K::kMul, K::kWhere, K::kTanh, K::kGreaterOrEqual}},
    {K::kCumSum, {K::kSlice, K::kPad, K::kAdd}},
    {K::kDequantize, K::kCast, {}, {}, {K::kSub, K::kMul}},
    {K::kEinsum, {K::kGather, K::kReduceSum, K::kMatMul}},
    {K::kFlip, K::kGather},
    {K::kGatherElements, K::kGather, kPositions},
    {K::kGatherND, K::kGather, kPositions},
    {K::kGridSample,
     {kArithmetic, K::kSlice, K::kPad, K::kGather, K::kFloor, K::kRound, K::kAbs, K::kFmod, K::kMin,
      K::kClip, K::kGreaterOrEqual, K::kWhere, K::kCast},
     {K::kAdd, K::kMul, K::kWhere},
     K::kAnd},
    {K::kOneHot, K::kWhere, K::kEqual, K::kOr},
    {K::kQuantize, {K::kDiv, K::kRound, K::kAdd, K::kClip, K::kCast}},
    {K::kRecurrence,
     {kArithmetic, K::kMatMul, K::kSlice, K::kConcat, K::kSigmoid, K::kTanh, K::kRelu, K::kClip,
      K::kWhere},
     {K::kGather, K::kGreater, K::kWhere},
     K::kSlice},
    {K::kReduceProd, {K::kSlice, K::kConcat, K::kMul}},
    {K::kRotary, {K::kSlice, K::kConcat, K::kNeg, K::kCast}, {}, {}, {K::kMul, K::kAdd}},
    {K::kScatterElements, K::kScatter, kPositions},
    {K::kScatterND, K::kScatter, kPositions},
    {K::kTopK, K::kArgSort},
    // It repays its copy only where a matrix unit for integers then multiplies the windows.
    {K::kUnfold, {K::kConcat, K::kGather, K::kByteMatMul}},
    {K::kUnpack, K::kCast, {}, {}, {K::kFloor, K::kMul, K::kSub, K::kConcat}},
};

}  // namespace parts

constexpr KindSet WithParts(KindSet kinds) {
  for (const Parts& row : parts::kTable) {
    if (kinds.Has(row.whole)) kinds = {kinds, row.All()};
  }
  return kinds;
}

}  // namespace epforge
