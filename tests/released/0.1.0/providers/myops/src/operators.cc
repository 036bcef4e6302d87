// Custom operators, written with ONNX Runtime's own C++ interface for them.

#include <onnxruntime_lite_custom_op.h>

namespace {

using Ort::Custom::Tensor;

void Cube(const Tensor<float>& input, Tensor<float>& output) {
  const float* x = input.Data();
  float* y = output.Allocate(input.Shape());
  for (int64_t i = 0, count = input.NumberOfElement(); i < count; ++i) y[i] = x[i] * x[i] * x[i];
}

// Made once and never freed, because any session may go on using it.
OrtCustomOpDomain* MakeDomain() {
  Ort::CustomOpDomain domain("myops");
  domain.Add(Ort::Custom::CreateLiteCustomOp("Cube", "CPUExecutionProvider", Cube));
  return domain.release();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api) return base->GetApi(1)->CreateStatus(ORT_FAIL, "myops needs a later ONNX Runtime.");
  Ort::InitApi(api);
  static OrtCustomOpDomain* const domain = MakeDomain();
  return api->AddCustomOpDomain(options, domain);
}
