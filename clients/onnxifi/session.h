// A model in ORT, with every node on the provider.
#pragma once

#include "onnxifi/tensor.h"
#include "ort/api.h"

namespace epforge::onnxifi {

class Session {
 public:
  // Rejects a model with the status that fits ORT's or the provider's reason.
  Session(const OrtEpDevice* device, const std::string& model, OrtLoggingLevel log_level);

  // FALLBACK if ORT had to spell out an operator that the provider lacks, and otherwise SUCCESS.
  onnxStatus support() const { return support_; }

  // Many threads may call it at once.
  void Run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const;

 private:
  // The provider's `report_file`, which has no name and so must stay open.
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> report_;
  Owned<OrtSession> session_;
  onnxStatus support_ = ONNXIFI_STATUS_SUCCESS;
};

// What a `Session` of `model` would say, once the inputs that are weights have been given.
onnxStatus Compatibility(const OrtEpDevice* device, std::string_view model);

// Whatever the provider says of it.
bool OrtCanRead(const std::string& model);

}  // namespace epforge::onnxifi
