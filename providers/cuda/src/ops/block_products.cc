// Products with weights that are quantised in blocks.

#include <algorithm>
#include <utility>

#include "ops/block_weights.h"
#include "ops/matrix.h"

namespace epforge::cuda {
namespace {

// Of the weights that are held as floats at one time.
constexpr int64_t kTileBytes = 16 << 20;
// Tiles of a multiple of so many columns leave each part of the output fully aligned.
constexpr int64_t kAlignedColumns = 128;

struct BlockProduct {
  explicit BlockProduct(const Launcher& l)
      : weights(PackedBlocks(l.operation.graph, l.op)),
        depth(l.In(0).shape.back()),
        units(PartsFor(depth, kWeightsPerUnit)),
        rows(l.In(0).Count() / depth),
        columns(l.Out().shape.back()) {}

  const BlockWeights weights;
  const int64_t depth, units, rows, columns;
};

void MultiplyDirectly(Launcher& l, const BlockProduct& p) {
  uint32_t lanes = 1;
  while (lanes < kWarp && 2 * lanes <= p.units) lanes *= 2;
  const int64_t blocks = PartsFor(p.columns, kBlockSize / lanes);
  const MultiplyBlocks multiply{p.rows, p.depth, p.columns, lanes, DivisorOf(blocks), p.weights};
  l.RunBlocks("MultiplyBlocks", Suffix(l.Out().type), blocks * PartsFor(p.rows, kRowsPerPass),
              kBlockSize, multiply, Mapping(l.In(0).data, l.Out().data));
}

void MultiplyByTiles(Launcher& l, const BlockProduct& p) {
  const Tensor y = l.Out();
  const int64_t stride = p.units * kWeightsPerUnit;
  int64_t step = std::max<int64_t>(kTileBytes / BytesOf(y.type, stride), 1);
  if (step > kAlignedColumns) step -= step % kAlignedColumns;
  const Place tile = l.Temporary(y.type, {std::min(step, p.columns), stride}).data;
  // The stream runs one tile after another, so cuBLASLt's workspaces can all lie in one place.
  size_t& used = l.program.temporary_bytes;
  const size_t before = used;
  for (int64_t first = 0; first < p.columns; first += step) {
    const int64_t count = std::min(step, p.columns - first);
    const DequantizeBlocks dequantize{count * p.units, first, DivisorOf(p.units), p.weights};
    l.RunThreads("DequantizeBlocks", Suffix(y.type), dequantize.count, dequantize,
                 [=](DequantizeBlocks& bound, const Addresses& at) { bound.y = at(tile); });
    const size_t most = std::exchange(used, before);
    MultiplyWithCublas(l, {{l.In(0).data, p.rows, p.depth},
                           {tile, count, p.depth, 0, /*transposed=*/true, stride},
                           {y.At(first), p.rows, count, 0, /*transposed=*/false, p.columns}});
    used = std::max(used, most);
  }
}

void LaunchBlockMatMul(Launcher& l) {
  const BlockProduct product(l);
  if (l.candidate.way == Way::kDirect) return MultiplyDirectly(l, product);
  if (product.rows <= kRowsPerPass) throw Unsuitable();
  MultiplyByTiles(l, product);
}

const KernelRegistration kRegistration{
    {OpKind::kBlockMatMul, kFloats, LaunchBlockMatMul, nullptr, ListUntunedProducts}};

}  // namespace
}  // namespace epforge::cuda
