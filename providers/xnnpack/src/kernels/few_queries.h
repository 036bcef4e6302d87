// Attention for a decoder's step. Each key is read once, where it lies, for all the queries that
// share it. Threads take parts of the keys, and their results are then joined.
#pragma once

#include "lowering.h"
#include "ops/attention.h"

namespace epforge::xnnpack {

// Rows of floats, or of float16.
struct Operand {
  char* data;
  bool is_narrow;

  Operand(const Graph& graph, const Frame& frame, ValueId id)
      : data(frame.At(id)), is_narrow(graph.TypeOf(id) == DataType::kFloat16) {}

  // `count` elements from `first` on. They are converted into `room` if need be.
  const float* Read(size_t first, size_t count, float* room) const;
  void Write(size_t first, size_t count, const float* floats) const;
};

// What tells the two kinds of attention apart. Rows are counted over all the queries.
class Masking {
 public:
  // Whether a row's result is zeros, and whether its weights are if they would be NaN.
  virtual bool IsBlind(size_t /*row*/) const { return false; }
  virtual bool ZeroesNan() const { return false; }
  // The first key that any query of the group sees, and the end of those.
  virtual std::pair<size_t, size_t> KeysOf(size_t group) const = 0;
  // Turns a query's products with the keys from `first` on into its scores.
  virtual void Apply(size_t row, size_t first, size_t count, float* line) const = 0;

 protected:
  ~Masking() = default;
};

class FewQueries {
 public:
  explicit FewQueries(const Lowering& lowering);

  // With more rows, packing the keys for a matrix product pays.
  static bool Suits(const AttentionSizes& sizes) { return sizes.RowsOfGroup() <= 16; }

  size_t ScratchBytes(size_t keys) const;
  // No group has more than `keys`.
  void Run(const Frame& frame, const Masking& masking, size_t keys) const;

 private:
  size_t FloatsPerThread() const;
  size_t FloatsPerPart() const;
  void Attend(const Frame& frame, const Masking& masking, size_t group, size_t first, size_t count,
              float* room, float* result) const;
  void Join(const Frame& frame, const Masking& masking, size_t group, float* results,
            float* room) const;

  const Graph& graph_;
  const Op& op_;
  const AttentionSizes sizes_;
  const size_t rows_;
  const size_t threads_;
};

}  // namespace epforge::xnnpack
