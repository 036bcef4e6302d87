#pragma once

#include <list>

#include "subgraph.h"

namespace epforge::xnnpack {

// Gives one runtime the weights that were packed when the partition was loaded, and keeps any
// others that it packs. An offset is an address.
class WeightsCache : public xnn_weights_cache_provider {
 public:
  WeightsCache();
  WeightsCache(const WeightsCache&) = delete;

  void Reuse(const void* kernel, const Packed& packed) { reused_[kernel] = &packed; }
  // From now on it gives no room, and notes in `form` what XNNPACK asks for.
  void OnlyMeasure(PackedForm& form) { measured_ = &form; }
  Packed TakeLast() { return std::move(own_.back()); }

 private:
  size_t Find(const xnn_weights_cache_look_up_key& key) const;
  size_t LookUp(const xnn_weights_cache_look_up_key& key);
  void* Reserve(size_t bytes);
  size_t Insert(const xnn_weights_cache_look_up_key& key);

  std::map<const void*, const Packed*> reused_;
  std::list<Packed> own_;
  Bytes reserved_;
  // The weights that XNNPACK last asked for before it set out to pack.
  const void* asked_for_ = nullptr;
  PackedForm* measured_ = nullptr;
  bool lacks_original_ = false;
};

}  // namespace epforge::xnnpack
