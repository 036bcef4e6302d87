// The weights that `add_initializer` gives a session in the place of the model's own.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "ort/api.h"

namespace epforge {

// The session entry that marks the small session through which replacements are read.
inline constexpr char kReadingReplacements[] = "epforge.reading_replacements";

Owned<OrtSessionOptions> CopyOf(const OrtSessionOptions* options);

// Those of `names` that have a replacement.
std::set<std::string> ReplacedAmong(const OrtSessionOptions* options,
                                    const std::set<std::string>& names);

// ORT shows a plugin the model's values only. It puts the replacements in later, and only for nodes
// whose memory is of the same kind. So they are read through a second session, which has the same
// options and does nothing but return its weights. A session without any is spared that.
class Replacements {
 public:
  struct Replacement {
    // Absent for one in a device's memory, or if `failure` says why it could not be read.
    std::optional<TensorView> content;
    std::string failure;
  };

  // Looks for replacements of the values that are called `names`.
  Replacements(const OrtSessionOptions* options, const std::set<std::string>& names);

  // Null for a value that has none.
  const Replacement* Find(const std::string& name) const;

 private:
  void Read(const OrtSessionOptions* options);

  std::map<std::string, Replacement> found_;
  std::vector<Owned<OrtValue>> tensors_;
};

}  // namespace epforge
