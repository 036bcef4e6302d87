#include "stream.h"

#include <utility>

#include "device/process.h"
#include "graph/log.h"
#include "prepared.h"

namespace epforge::cuda {
namespace {

// In a row. A lasting cause would otherwise double the work of every run.
constexpr int kMaxFailedCaptures = 3;

class GraphCapture final : public Capture {
 public:
  GraphCapture(const CudaStream& stream, CUgraph graph) : stream_(stream) {
    CALL_NVIDIA(cuGraphInstantiateWithFlags, &executable_, graph, 0);
  }

  ~GraphCapture() override {
    stream_.gpu().Release([&] { CALL_NVIDIA(cuGraphExecDestroy, executable_); });
  }

  void Replay() override { CALL_NVIDIA(cuGraphLaunch, executable_, stream_.handle()); }

 private:
  const CudaStream& stream_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace

CudaStream::CudaStream(std::shared_ptr<Gpu> gpu, std::shared_ptr<Settings> settings)
    : gpu_(std::move(gpu)), settings_(std::move(settings)) {
  // While a blocking stream is captured, no thread may use the default stream.
  CALL_NVIDIA(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
}

CudaStream::~CudaStream() {
  const std::lock_guard lock(gpu_->capture_mutex());
  // Freeing pinned memory may wait for the whole device too.
  transfers_.reset();
  if (cudnn_) gpu_->Release([&] { CALL_NVIDIA(cudnnDestroy, cudnn_); });
  if (cublas_) gpu_->Release([&] { CALL_NVIDIA(cublasLtDestroy, cublas_); });
  gpu_->Release([&] { CALL_NVIDIA(cuStreamDestroy, stream_); });
}

cudnnHandle_t CudaStream::cudnn() {
  if (cudnn_) return cudnn_;
  const std::lock_guard lock(gpu_->capture_mutex());
  auto created = CreateOwned("cudnnCreate", Nvidia().cudnnCreate, Nvidia().cudnnDestroy);
  CALL_NVIDIA(cudnnSetStream, created.get(), stream_);
  has_new_handle_ = true;
  return cudnn_ = created.release();
}

cublasLtHandle_t CudaStream::cublas() {
  if (cublas_) return cublas_;
  const std::lock_guard lock(gpu_->capture_mutex());
  auto created = CreateOwned("cublasLtCreate", Nvidia().cublasLtCreate, Nvidia().cublasLtDestroy);
  has_new_handle_ = true;
  return cublas_ = created.release();
}

std::unique_ptr<PreparedKernel> CudaStream::Prepare(const Operation& operation) {
  return PrepareKernel(operation, *this);
}

bool CudaStream::QueueCopy(void* to, const void* from, size_t bytes) {
  CALL_NVIDIA(cuMemcpyDtoDAsync, OnDevice(to), OnDevice(from), bytes, stream_);
  return true;
}

bool CudaStream::QueueTransfer(Buffer to, Buffer from, size_t bytes) {
  return transfers_->Queue(to, from, bytes, stream_);
}

void CudaStream::Synchronize() {
  // The libraries start on first use, so at exit they end before a static session does.
  if (std::exchange(has_new_handle_, false)) WatchProcess();
  transfers_->Finish(stream_);
}

// Any thread that synchronises the whole device ends a capture. The run has its results by now.
std::unique_ptr<Capture> CudaStream::Record(const std::function<void()>& launches) {
  if (failed_captures_ == kMaxFailedCaptures) return nullptr;
  try {
    std::unique_ptr<Capture> capture = RecordGraph(launches);
    failed_captures_ = 0;
    return capture;
  } catch (const Error& error) {
    const char* next = ++failed_captures_ == kMaxFailedCaptures ? "Later runs go without one"
                                                                : "The next run tries again";
    LogWarning(Text("A CUDA graph was not captured. ", next, ". ", error.what()).c_str());
    return nullptr;
  }
}

std::unique_ptr<Capture> CudaStream::RecordGraph(const std::function<void()>& launches) {
  const std::lock_guard lock(gpu_->capture_mutex());
  // In the global mode, other threads could not allocate meanwhile.
  CALL_NVIDIA(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  std::exception_ptr failure;
  try {
    launches();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = Nvidia().cuStreamEndCapture(stream_, &graph);
  const std::unique_ptr<CUgraph_st, CUresult (*)(CUgraph)> owner(graph, Nvidia().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  CheckStatus("cuStreamEndCapture", ended);
  return std::make_unique<GraphCapture>(*this, graph);
}

}  // namespace epforge::cuda
