"""A tiny random checkpoint with the architecture of SigLIP 2, and a loopback hub that serves it."""

import hashlib
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
from safetensors.numpy import save_file
from sentencepiece import SentencePieceTrainer

CHANNEL_COUNT, HEAD_COUNT, LAYER_COUNT = 32, 2, 4
GRID_SIZE, PATCH_SIZE_PX, CONTEXT_LENGTH, VOCABULARY_SIZE = 6, 4, 16, 40
MODEL_ID = "albumd/tiny-siglip"


def make_weights(seed=0):
    """Return random tensors by name. A cosine of at least 0.8 is a strong match."""
    width = CHANNEL_COUNT
    mlp_shapes = {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
    layer_shapes = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
    layer_shapes |= mlp_shapes | {"layer_norm1": (width,), "layer_norm2": (width,)}
    head_shapes = mlp_shapes | {"attention.out_proj": (width, width), "layernorm": (width,)}
    module_shapes = {
        **{
            f"{tower}_model.encoder.layers.{index}.{name}": shape
            for tower in ("text", "vision")
            for index in range(LAYER_COUNT)
            for name, shape in layer_shapes.items()
        },
        **{f"vision_model.head.{name}": shape for name, shape in head_shapes.items()},
        "vision_model.embeddings.patch_embedding": (width, 3, PATCH_SIZE_PX, PATCH_SIZE_PX),
        "vision_model.post_layernorm": (width,),
        "text_model.final_layer_norm": (width,),
        "text_model.head": (width, width),
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in module_shapes.items()},
        **{f"{name}.bias": shape[:1] for name, shape in module_shapes.items()},
        "vision_model.embeddings.position_embedding.weight": (GRID_SIZE**2, width),
        "vision_model.head.attention.in_proj_weight": (3 * width, width),
        "vision_model.head.attention.in_proj_bias": (3 * width,),
        "vision_model.head.probe": (1, 1, width),
        "text_model.embeddings.position_embedding.weight": (CONTEXT_LENGTH, width),
        "text_model.embeddings.token_embedding.weight": (VOCABULARY_SIZE, width),
    }
    generator = np.random.default_rng(seed)
    weights = {name: generator.normal(0, 0.15, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.weight": 1 + weights[f"{name}.weight"] for name in module_shapes if "norm" in name}
    weights |= {"logit_scale": np.log([20]), "logit_bias": np.array([-23.5])}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def write_checkpoint(directory, weights=None):
    directory.mkdir(exist_ok=True)
    save_file(weights or make_weights(), directory / "model.safetensors")
    tower_config = {"num_hidden_layers": LAYER_COUNT, "num_attention_heads": HEAD_COUNT}
    config = {"model_type": "siglip", "text_config": tower_config, "vision_config": tower_config}
    (directory / "config.json").write_text(json.dumps(config))
    tokenizer_file = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over the lazy dog at the beach"]),
        model_writer=tokenizer_file,
        model_type="bpe",
        vocab_size=VOCABULARY_SIZE,
        pad_id=0,
        eos_id=1,
        bos_id=-1,
        unk_id=2,
        num_threads=1,
        minloglevel=2,
    )
    (directory / "tokenizer.model").write_bytes(tokenizer_file.getvalue())
    return directory


class HubRequestHandler(BaseHTTPRequestHandler):
    """Serves `server.directory` as the hub does: a redirect that carries the digest, and then ranges from a CDN."""

    def do_HEAD(self):
        path = self.server.directory / self.path.rpartition("/")[2]
        self.server.requests.append((self.command, self.path, self.headers["Range"]))
        if not (path.exists() and self.path.startswith(("/cdn/", f"/{MODEL_ID}/resolve/main/"))):
            self._send_headers(404, {})
            return
        data = path.read_bytes()
        if not self.path.startswith("/cdn/"):
            blob = b"blob %d\0%b" % (len(data), data)
            digest = hashlib.sha1(blob) if path.suffix == ".json" else hashlib.sha256(data)
            self._send_headers(302, {"Location": f"/cdn/{path.name}", "X-Linked-ETag": f'"{digest.hexdigest()}"'})
            return
        offset = int((self.headers["Range"] or "").strip("bytes=-") or 0) if self.server.has_range_support else 0
        self._send_headers(206 if offset else 200, {"Content-Length": len(data) - offset, "ETag": f'"{"0" * 64}"'})
        if self.command == "GET":
            self.wfile.write((self.server.alter_weights(data) if path.suffix == ".safetensors" else data)[offset:])

    do_GET = do_HEAD

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(directory):
    """Yield a running server. Tests may set its `alter_weights` and `has_range_support`, and read its `requests`."""
    with HTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        server.directory, server.requests, server.alter_weights, server.has_range_support = directory, [], bytes, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
