// What kernels hand to aclnn operators.
#pragma once

#include "device/place.h"
#include "graph/view.h"

struct aclTensor;

namespace epforge::cann {

// CANN's limit for every tensor.
inline constexpr size_t kMaxRank = 8;

// Contiguous device memory of `shape`, or, with a view, some of its elements.
struct Tensor {
  // Out of line, as every call of every kernel copies a few.
  Tensor(Place place, DataType element, Shape extents);
  Tensor(const Tensor&);
  Tensor& operator=(const Tensor&);
  ~Tensor();

  Tensor As(Shape other) const;
  Tensor Flat() const;
  Tensor Through(View other) const;
  // With its last two axes swapped. CANN's products recognise those strides, and move no data.
  Tensor Turned() const;
  Tensor Plain() const;
  View Layout() const;
  // Whether its elements are a run that an operator may write as if nothing came behind. Some chips
  // then write on to the end of a block of 32 bytes.
  bool MayEndItsStorage() const;

  Place data;
  DataType type;
  Shape shape;
  std::optional<View> view;
  // Whether it is labelled with the format ND, and not with that of its rank.
  bool is_plain = false;
  // Whether it is a matrix in the format FRACTAL_NZ. `shape` is then that of its blocks.
  bool is_blocked = false;
  // For a weight that only CANN can describe: its object, which lasts as long as the session.
  aclTensor* object = nullptr;
};

// A number that goes with a tensor of `type`.
struct Scalar {
  DataType type;
  Number value;
};

inline Scalar Real(Number value) { return {DataType::kFloat, value}; }

}  // namespace epforge::cann
