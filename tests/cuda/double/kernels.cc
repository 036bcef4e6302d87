// The provider's own kernels.cu, compiled for the host. Threads that wait for each other take turns
// as fibers, so shuffles, barriers and shared memory run as they are written.

#include <ucontext.h>

#include <map>
#include <memory>

#include "machine.h"

namespace gpu_double {

struct Kernel {
  size_t argument_bytes;
  void (*run)(const void* arguments);
};

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 32 << 10;

struct Fiber {
  ucontext_t context;
  bool done;
  unsigned shuffles;
  char stack[kStackBytes];
};

struct Coordinate {
  unsigned x;
} threadIdx, blockIdx, blockDim;

Fiber fibers[kMaxThreads];
ucontext_t scheduler;
// Null while threads run one after another.
const Work* body = nullptr;

std::map<std::string, Kernel>& Kernels() {
  static std::map<std::string, Kernel> kernels;
  return kernels;
}

void Yield() {
  if (!body) __builtin_trap();  // Only some of the threads reach a barrier.
  swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

uint32_t Shuffle(unsigned mask, uint32_t word, unsigned distance) {
  // Two sets, because a thread offers its next word before its partner has read the last.
  static uint32_t offers[2][kMaxThreads];
  if (mask != ~0u || distance >= 32 || blockDim.x % 32 != 0) __builtin_trap();
  uint32_t* round = offers[fibers[threadIdx.x].shuffles++ % 2];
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

void Restart(Fiber& fiber) {
  fiber.done = false;
  fiber.shuffles = 0;
  if (!fiber.context.uc_link) getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack, 0, kStackBytes};
  fiber.context.uc_link = &scheduler;
  const auto start = [] {
    (*body)();
    fibers[threadIdx.x].done = true;
  };
  makecontext(&fiber.context, +start, 0);
}

// Runs the current block, and says whether its threads waited for each other.
bool RunAsFibers(const Work& work) {
  body = &work;
  for (unsigned i = 0; i < blockDim.x; ++i) Restart(fibers[i]);
  int rounds = 0;
  for (; !fibers[0].done; ++rounds) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      swapcontext(&scheduler, &fibers[threadIdx.x].context);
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

Work BindKernel(const Kernel& kernel, unsigned blocks, unsigned block_size, const void* arguments) {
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
      sizeof(Arguments),                                                    \
      [](const void* given) { Run<T>(*static_cast<const Arguments*>(given)); }};

#include "kernels.cu"
