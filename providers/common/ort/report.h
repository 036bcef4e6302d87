// The JSON that the library gives about itself and about a session.
#pragma once

#include "graph/error.h"
#include "import/node.h"

namespace epforge {

std::string DescribeBuild(const std::string& no_device_reason);

// What the provider option report_file asks for. The file is complete after every change.
class Report {
 public:
  explicit Report(std::optional<std::string> path);

  // ORT offers a graph again after inlining functions, and earlier refusals still stand.
  void AddRefusals(const std::string& graph_key, const std::vector<Node>& nodes,
                   const std::vector<std::pair<size_t, Refusal>>& refusals);
  void AddPartition(const std::vector<const Node*>& nodes);
  void Write() const;

 private:
  struct Refused {
    std::string output_name;
    std::string op_type;
    bool is_standard;
    std::string json;
  };

  const std::optional<std::string> path_;
  std::vector<std::string> partitions_;
  std::map<std::string, std::vector<Refused>> refusals_;
};

void WriteFile(const std::string& path, const std::string& text);

}  // namespace epforge
