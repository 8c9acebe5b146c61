"""Image and text embeddings from a SigLIP 2 model, which is converted to ONNX on the user's machine."""
