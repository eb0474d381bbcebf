// Calls in a CUDA graph, or the error with which the capture refused them.
#pragma once

#include <string>

#include "check.hpp"

namespace test {

class Captured {
 public:
  Captured(const fg::Cuda& gpu, auto calls) : stream_(gpu.stream()) {
    REQUIRE(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal) == cudaSuccess);
    refusal = error_of(calls);
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamEndCapture(stream_, &graph) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&instance_, graph) == cudaSuccess);
    cudaGraphDestroy(graph);
  }
  ~Captured() { cudaGraphExecDestroy(instance_); }
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;

  void replay() const {
    REQUIRE(refusal == "no error");
    REQUIRE(cudaGraphLaunch(instance_, stream_) == cudaSuccess);
  }

  std::string refusal;

 private:
  cudaStream_t stream_;
  cudaGraphExec_t instance_ = nullptr;
};

}  // namespace test
