// The one door to ORT's headers.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>

#include "graph/error.h"
#include "graph/tensor.h"
#include "ort/precision.h"

namespace epforge {

// That of ORT 1.24, whichever headers are used: a later one would not load there.
inline constexpr uint32_t kOrtVersion = 24;

// False when the ORT in this process is too old.
bool ConnectToOrt(const OrtApiBase& base);
// That of the ORT in this process, such as 25 for 1.25.
uint32_t RunningOrtVersion();
void SetLogger(const OrtLogger* logger);

const OrtApi& Ort();
const OrtEpApi& OrtPlugins();

// Throws the failure of a call into ORT.
void Check(OrtStatus* status);

// The result of a function of ORT's whose last parameter receives it.
template <class Result, class Function, class... Arguments>
Result Get(Function function, Arguments... arguments) {
  Result result{};
  Check(function(arguments..., &result));
  return result;
}

// The result of a pair of functions that count and then list.
template <class Item, class Count, class Fill, class Owner>
std::vector<Item> GetList(Count count, Fill fill, Owner owner) {
  std::vector<Item> items(Get<size_t>(count, owner));
  if (!items.empty()) Check(fill(owner, items.data(), items.size()));
  return items;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// No exception may cross into ORT. The code is never ORT_EP_FAIL, because after that one Python
// moves the session to the CPU.
template <class Work>
OrtStatus* Guard(const Work& work) noexcept {
  [[maybe_unused]] const ExactNumbers exact;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort().CreateStatus(ORT_FAIL, error.what());
  }
}

struct TensorView {
  DataType type;
  Shape shape;
  void* data;
};

TensorView ViewOf(const OrtValue* value);

}  // namespace epforge
