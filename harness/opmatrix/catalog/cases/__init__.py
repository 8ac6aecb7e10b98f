"""Finds cases: in families, in the user's files and among ONNX's own tests."""
