#pragma once

#include <cstddef>
#include <cstdint>

namespace epforge {

// The XXH64 of the bytes. It is about as fast as the memory that it reads.
uint64_t Checksum(const void* data, size_t bytes, uint64_t seed);

}  // namespace epforge
