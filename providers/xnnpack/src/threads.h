#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include "backend.h"

namespace epforge::xnnpack {

inline size_t CeilDivide(size_t a, size_t b) { return (a + b - 1) / b; }
inline size_t RoundUp(size_t a, size_t b) { return CeilDivide(a, b) * b; }

// The cores that this process may use.
size_t CoreCount();

// Spreads the loops of one run over a pool. XNNPACK is given this in the place of a pthreadpool.
class Threads {
 public:
  explicit Threads(size_t count) : count_(count), shares_(new Share[count]) {}

  // At least as many as work at once. The pool may have fewer.
  size_t count() const { return count_; }
  void Use(const Workers& workers) { workers_ = &workers; }

  // Calls `body(index, thread)` for each index below `count`. It must not throw. No two calls that
  // run at once have the same `thread`.
  template <class Body>
  void For(size_t count, const Body& body) {
    Spread(count, &body, [](const void* function, size_t index, size_t thread) {
      (*static_cast<const Body*>(function))(index, thread);
    });
  }

  // Calls `body(begin, end)` for ranges of `count` items, each of about `elements` elements.
  template <class Body>
  void ForRanges(size_t count, size_t elements, const Body& body) {
    const size_t step = CeilDivide(kElementsPerTask, std::max<size_t>(elements, 1));
    For(CeilDivide(count, step),
        [&](size_t i, size_t) { body(i * step, std::min(count, (i + 1) * step)); });
  }

 private:
  using Call = void (*)(const void* body, size_t index, size_t thread);
  // Handing out less costs more than it saves.
  static constexpr size_t kElementsPerTask = 8192;

  struct alignas(64) Share {
    std::atomic<size_t> next;
    size_t end;
  };

  void Spread(size_t count, const void* body, Call call);

  const size_t count_;
  const std::unique_ptr<Share[]> shares_;
  const Workers* workers_ = nullptr;
};

}  // namespace epforge::xnnpack
