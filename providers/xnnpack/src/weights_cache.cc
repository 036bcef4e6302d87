#include "weights_cache.h"

namespace epforge::xnnpack {
namespace {

constexpr size_t kNotFound = SIZE_MAX;

WeightsCache& Of(void* context) { return *static_cast<WeightsCache*>(context); }
size_t OffsetOf(const Packed& packed) { return reinterpret_cast<size_t>(packed.bytes.data()); }

}  // namespace

WeightsCache::WeightsCache() : xnn_weights_cache_provider{} {
  using Key = xnn_weights_cache_look_up_key;
  context = this;
  look_up = [](void* self, const Key* key) { return Of(self).LookUp(*key); };
  reserve_space = [](void* self, size_t bytes) { return Of(self).Reserve(bytes); };
  look_up_or_insert = [](void* self, const Key* key, void*, size_t) {
    return Of(self).Insert(*key);
  };
  is_finalized = [](void*) { return true; };
  offset_to_addr = [](void*, size_t offset) { return reinterpret_cast<void*>(offset); };
  delete_cache = [](void*) { return xnn_status_success; };
}

size_t WeightsCache::Find(const xnn_weights_cache_look_up_key& key) const {
  const auto found = reused_.find(key.kernel);
  const bool fits = found != reused_.end() && found->second->seed == key.seed;
  return fits ? OffsetOf(*found->second) : kNotFound;
}

size_t WeightsCache::LookUp(const xnn_weights_cache_look_up_key& key) {
  asked_for_ = key.kernel;
  if (measured_) measured_->seed = key.seed;
  const size_t offset = Find(key);
  const auto found = reused_.find(key.kernel);
  lacks_original_ |=
      offset == kNotFound && found != reused_.end() && !found->second->needs_original;
  return offset;
}

// XNNPACK is C, and takes null for a failure.
void* WeightsCache::Reserve(size_t bytes) try {
  if (measured_ && asked_for_) measured_->bytes = bytes;
  if (measured_ || lacks_original_) return nullptr;
  reserved_ = Bytes(bytes);
  own_.emplace_back();
  return reserved_.data();
} catch (const std::exception&) {
  return nullptr;
}

size_t WeightsCache::Insert(const xnn_weights_cache_look_up_key& key) {
  // Depthwise and transposed convolutions pack first, and ask afterwards.
  Bytes fresh = std::move(reserved_);
  if (const size_t offset = Find(key); offset != kNotFound) return offset;
  own_.back() = {std::move(fresh), key.seed, asked_for_ != key.kernel};
  return OffsetOf(own_.back());
}

}  // namespace epforge::xnnpack
