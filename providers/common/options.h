#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace epforge {

// A session's provider options. Each part of the provider takes those that it knows.
class Options {
 public:
  explicit Options(std::map<std::string, std::string> given) : given_(std::move(given)) {}

  std::optional<std::string> TakeText(const std::string& name);
  std::optional<uint64_t> TakeNumber(const std::string& name);
  bool TakeFlag(const std::string& name, bool otherwise = false);
  std::optional<std::string> TakeChoice(const std::string& name,
                                        const std::vector<std::string>& choices);
  // Accepts an option with a warning that it has no effect.
  void Ignore(const std::string& name);

  // Those that nothing has taken yet, as `name=value`.
  std::string Remaining() const;
  // Fails for an option that nothing took.
  void Finish() const;

 private:
  std::map<std::string, std::string> given_;
  std::vector<std::string> known_;
};

}  // namespace epforge
