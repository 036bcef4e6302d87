#pragma once

#include <cstdint>

namespace epforge {

#ifdef _WIN32
// Windows has its threads round long double arithmetic to 53 bits, and a `Number` needs all 64 to
// hold an int64. This gives them to the calling thread, and then restores the caller's setting.
class ExactNumbers {
 public:
  ExactNumbers() {
    asm volatile("fnstcw %0" : "=m"(callers_));
    Load(callers_ | kExtendedPrecision);
  }
  ExactNumbers(const ExactNumbers&) = delete;
  ExactNumbers& operator=(const ExactNumbers&) = delete;
  ~ExactNumbers() { Load(callers_); }

 private:
  static constexpr uint16_t kExtendedPrecision = 0x300;

  static void Load(uint16_t control) { asm volatile("fldcw %0" : : "m"(control) : "memory"); }

  uint16_t callers_;
};
#else
struct ExactNumbers {};
#endif

}  // namespace epforge
