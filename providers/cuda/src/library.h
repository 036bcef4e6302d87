// NVIDIA's libraries. They are loaded at run time, so that the provider loads without them.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

namespace epforge::cuda {

// cuda.h turns some of these names into versioned ones, here as in the calls.
// clang-format off
#define EPFORGE_DRIVER_FUNCTIONS(X)                                                                \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuDeviceGetCount) X(cuDeviceGet)             \
  X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain)                           \
  X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuMemAlloc) X(cuMemFree)   \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)                     \
  X(cuMemcpyDtoDAsync) X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction)                \
  X(cuLaunchKernel) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize)                    \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphDestroy) X(cuGraphInstantiateWithFlags)   \
  X(cuGraphLaunch) X(cuGraphExecDestroy) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord)       \
  X(cuEventElapsedTime)

#define EPFORGE_CUBLASLT_FUNCTIONS(X)                                                              \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) X(cublasLtMatrixLayoutCreate)      \
  X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatmulDescCreate)   \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulDescDestroy)                                   \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceSetAttribute)                        \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)           \
  X(cublasLtGetVersion)

#define EPFORGE_CUDNN_FUNCTIONS(X)                                                                 \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) X(cudnnGetErrorString)                          \
  X(cudnnGetLastErrorString) X(cudnnGetVersion)                                                    \
  X(cudnnCreateTensorDescriptor) X(cudnnSetTensor4dDescriptor) X(cudnnDestroyTensorDescriptor)     \
  X(cudnnCreateFilterDescriptor) X(cudnnSetFilter4dDescriptor) X(cudnnDestroyFilterDescriptor)     \
  X(cudnnCreateConvolutionDescriptor) X(cudnnSetConvolution2dDescriptor)                           \
  X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType)                                  \
  X(cudnnDestroyConvolutionDescriptor) X(cudnnCreateActivationDescriptor)                          \
  X(cudnnSetActivationDescriptor) X(cudnnDestroyActivationDescriptor)                              \
  X(cudnnCreatePoolingDescriptor) X(cudnnSetPooling2dDescriptor)                                   \
  X(cudnnDestroyPoolingDescriptor) X(cudnnGetConvolutionForwardWorkspaceSize)                      \
  X(cudnnConvolutionForward) X(cudnnConvolutionBiasActivationForward) X(cudnnPoolingForward)        \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize) X(cudnnConvolutionBackwardData)
// clang-format on

struct Functions {
#define EPFORGE_MEMBER(name) decltype(&::name) name;
  EPFORGE_DRIVER_FUNCTIONS(EPFORGE_MEMBER)
  EPFORGE_CUBLASLT_FUNCTIONS(EPFORGE_MEMBER)
  EPFORGE_CUDNN_FUNCTIONS(EPFORGE_MEMBER)
#undef EPFORGE_MEMBER
};

// Each fails with a reason that says what to install. The driver comes first.
void LoadDriver();
void LoadLibraries();

const Functions& Nvidia();

}  // namespace epforge::cuda
