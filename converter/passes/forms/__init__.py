"""Passes that write a construct in the form that ONNX Runtime's CPU provider runs fastest."""
