// How the races set ONNX Runtime up.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <span>
#include <vector>

inline Ort::SessionOptions on_one_thread() {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  return options;
}

inline Ort::Value tensor_of(std::span<float> values, const std::vector<std::int64_t>& shape) {
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                  values.data(), values.size(), shape.data(), shape.size());
}
