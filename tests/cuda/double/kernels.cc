// The provider's own kernels.cu, compiled for the host. Threads that wait for each other take turns
// as fibers, so shuffles, barriers and shared memory run as they are written.

#include <ucontext.h>

#include <map>
#include <memory>
#include <utility>

#include "machine.h"

namespace gpu_double {

struct Kernel {
  const char* name;
  size_t argument_bytes;
  unsigned most_threads;
  void (*run)(const void* arguments);
};

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 32 << 10;

// Where a fiber stopped, as __builtin_setjmp keeps it.
using Place = void* [5];

struct Fiber {
  Place place;
  bool has_started;
  bool done;
  unsigned shuffles;
  char stack[kStackBytes];
};

struct Coordinate {
  unsigned x;
} threadIdx, blockIdx, blockDim;

Fiber fibers[kMaxThreads];
Place scheduler;
// Null while threads run one after another.
const Work* body = nullptr;

std::map<std::string, Kernel>& Kernels() {
  static std::map<std::string, Kernel> kernels;
  return kernels;
}

[[gnu::noinline]] void Jump(Place& to) { __builtin_longjmp(to, 1); }

// swapcontext would make a system call each time, and a test switches millions of times.
[[gnu::noinline]] void Switch(Place& from, Place& to) {
  if (!__builtin_setjmp(from)) Jump(to);
}

void Yield() {
  if (!body) __builtin_trap();  // Only some of the threads reach a barrier.
  Switch(fibers[threadIdx.x].place, scheduler);
}

template <class Word>
Word Shuffle(unsigned mask, Word word, unsigned distance) {
  // Two sets, because a thread offers its next word before its partner has read the last.
  static_assert(sizeof(Word) == 4);
  static Word offers[2][kMaxThreads];
  if (mask != ~0u || distance >= 32 || blockDim.x % 32 != 0) __builtin_trap();
  Word* round = offers[fibers[threadIdx.x].shuffles++ % 2];
  round[threadIdx.x] = word;
  Yield();
  return round[threadIdx.x ^ distance];
}

template <class Word>
Word CompareAndSwap(Word* target, Word expected, Word wanted) {
  const Word found = *target;
  if (found == expected) *target = wanted;
  return found;
}

// A fiber serves its thread of every block.
void Serve() {
  for (;;) {
    (*body)();
    fibers[threadIdx.x].done = true;
    Yield();
  }
}

// Runs the current thread up to its next barrier, or to its end.
[[gnu::noinline]] void Resume(Fiber& fiber) {
  if (std::exchange(fiber.has_started, true)) return Switch(scheduler, fiber.place);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack, 0, kStackBytes};
  makecontext(&start, Serve, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

// Runs the current block, and says whether its threads waited for each other.
bool RunAsFibers(const Work& work) {
  body = &work;
  for (unsigned i = 0; i < blockDim.x; ++i) {
    fibers[i].done = false;
    fibers[i].shuffles = 0;
  }
  int rounds = 0;
  for (; !fibers[0].done; ++rounds) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      Resume(fibers[threadIdx.x]);
      if (fibers[threadIdx.x].done != fibers[0].done) __builtin_trap();
    }
  }
  body = nullptr;
  return rounds > 1;
}

}  // namespace

const Kernel* FindKernel(const std::string& name) {
  return Kernels().count(name) ? &Kernels().at(name) : nullptr;
}

const char* NameOf(const Kernel& kernel) { return kernel.name; }

Work BindKernel(const Kernel& kernel, unsigned blocks, unsigned block_size, const void* arguments) {
  Require(block_size <= kernel.most_threads, "the block exceeds the kernel's launch bounds");
  const auto* first = static_cast<const char*>(arguments);
  return [=, copy = std::vector<char>(first, first + kernel.argument_bytes)] {
    const Work thread = [&] { kernel.run(copy.data()); };
    blockDim.x = block_size;
    bool cooperates = true;
    // Backwards, since a GPU promises no order.
    const unsigned last = TailStart(int64_t{blocks} * block_size) / block_size;
    for (blockIdx.x = blocks; blockIdx.x-- > last;) {
      if (cooperates) {
        cooperates = RunAsFibers(thread);
      } else {
        for (threadIdx.x = 0; threadIdx.x < block_size; ++threadIdx.x) thread();
      }
    }
  };
}

}  // namespace gpu_double

using gpu_double::blockDim, gpu_double::blockIdx, gpu_double::threadIdx;

#undef __shared__
#define __shared__ static
#define __syncthreads gpu_double::Yield
#define __shfl_xor_sync gpu_double::Shuffle
#define atomicCAS gpu_double::CompareAndSwap
#define EPFORGE_KERNEL(Arguments, T)                                        \
  const auto k##Arguments##T = gpu_double::Kernels()[#Arguments "_" #T] = { \
      #Arguments "_" #T, sizeof(Arguments), kMostThreads<Arguments>,        \
      [](const void* given) { Run<T>(*static_cast<const Arguments*>(given)); }};

#include "kernels.cu"
