#include "compiled/checksum.h"

#include <cstring>

namespace epforge {
namespace {

constexpr uint64_t kPrime1 = 0x9e3779b185ebca87;
constexpr uint64_t kPrime2 = 0xc2b2ae3d27d4eb4f;
constexpr uint64_t kPrime3 = 0x165667b19e3779f9;
constexpr uint64_t kPrime4 = 0x85ebca77c2b2ae63;
constexpr uint64_t kPrime5 = 0x27d4eb2f165667c5;

uint64_t Rotated(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

uint64_t Mixed(uint64_t lane, uint64_t word) {
  return Rotated(lane + word * kPrime2, 31) * kPrime1;
}

template <class Word>
uint64_t Next(const uint8_t*& at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  at += sizeof word;
  return word;
}

uint64_t OfStripes(const uint8_t*& at, const uint8_t* end, uint64_t seed) {
  uint64_t a = seed + kPrime1 + kPrime2;
  uint64_t b = seed + kPrime2;
  uint64_t c = seed;
  uint64_t d = seed - kPrime1;
  while (end - at >= 32) {
    a = Mixed(a, Next<uint64_t>(at));
    b = Mixed(b, Next<uint64_t>(at));
    c = Mixed(c, Next<uint64_t>(at));
    d = Mixed(d, Next<uint64_t>(at));
  }
  uint64_t sum = Rotated(a, 1) + Rotated(b, 7) + Rotated(c, 12) + Rotated(d, 18);
  const uint64_t lanes[] = {a, b, c, d};
  for (uint64_t lane : lanes) sum = (sum ^ Mixed(0, lane)) * kPrime1 + kPrime4;
  return sum;
}

}  // namespace

uint64_t Checksum(const void* data, size_t bytes, uint64_t seed) {
  const auto* at = static_cast<const uint8_t*>(data);
  const uint8_t* const end = at + bytes;
  uint64_t sum = (bytes >= 32 ? OfStripes(at, end, seed) : seed + kPrime5) + bytes;
  while (end - at >= 8) sum = Rotated(sum ^ Mixed(0, Next<uint64_t>(at)), 27) * kPrime1 + kPrime4;
  if (end - at >= 4) sum = Rotated(sum ^ Next<uint32_t>(at) * kPrime1, 23) * kPrime2 + kPrime3;
  while (at < end) sum = Rotated(sum ^ Next<uint8_t>(at) * kPrime5, 11) * kPrime1;
  sum = (sum ^ sum >> 33) * kPrime2;
  sum = (sum ^ sum >> 29) * kPrime3;
  return sum ^ sum >> 32;
}

}  // namespace epforge
