"""Turns an ONNX graph into a C++ header and its weights."""
