#include "graph/types.h"

#include <cmath>

#include "graph/error.h"

namespace epforge {
namespace {

const TypeInfo* Find(DataType type) {
  for (const TypeInfo& info : kTypeTable) {
    if (info.type == type) return &info;
  }
  return nullptr;
}

}  // namespace

const char* Name(DataType type) {
  if (const TypeInfo* info = Find(type)) return info->name;
  static constexpr std::pair<int, const char*> kOthers[] = {
      {0, "non-tensor"}, {4, "uint16"},     {8, "string"},     {12, "uint32"},
      {13, "uint64"},    {14, "complex64"}, {15, "complex128"}};
  for (const auto& [number, name] : kOthers) {
    if (number == static_cast<int>(type)) return name;
  }
  return "float8 or narrower";
}

const TypeInfo& InfoOf(DataType type) {
  const TypeInfo* info = Find(type);
  if (!info) Fail("the type ", Name(type), " is unknown");
  return *info;
}

size_t BytesOf(DataType type, int64_t count) { return (count * InfoOf(type).bits + 7) / 8; }

size_t SizeOf(DataType type) {
  const int bits = InfoOf(type).bits;
  if (bits % 8 != 0) Fail("an element of the type ", Name(type), " has no address of its own");
  return bits / 8;
}

Number Lowest(DataType type) {
  const Encoding encoding = InfoOf(type).encoding;
  return encoding == Encoding::kBool || encoding == Encoding::kUnsigned ? 0 : -Highest(type) - 1;
}

Number Highest(DataType type) {
  const TypeInfo& info = InfoOf(type);
  if (info.encoding == Encoding::kFloat) return INFINITY;
  if (info.encoding == Encoding::kBool) return 1;
  return std::ldexp(1.0L, info.bits - (info.encoding == Encoding::kSigned)) - 1;
}

}  // namespace epforge
