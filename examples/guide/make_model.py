"""Writes the guides' example into the working folder: encoder.onnx, and 32 samples in samples/.

The model is one transformer layer with seeded weights. It masks padding as exported transformers
do, by adding the lowest float32 to the attention scores.
"""

from pathlib import Path

import numpy as np
import onnx

VOCABULARY, WIDTH, HIDDEN, TOKENS = 1000, 256, 1024, 32
GRAPH = f"""
<ir_version: 10, opset_import: ["": 21]>
encoder (int64[batch, tokens] input_ids, int64[batch, tokens] attention_mask)
    => (float[batch, tokens, {WIDTH}] embeddings)
    <float one = {{1}}, float lowest = {{-3.4028234e38}}, int64[1] rows = {{1}}>
{{
    [embed] x = Gather(table, input_ids)
    [query] q = MatMul(x, query_weights)
    [key] k = MatMul(x, key_weights)
    [value] v = MatMul(x, value_weights)
    keys = Transpose<perm = [0, 2, 1]>(k)
    [score] scores = MatMul(q, keys)
    mask = Unsqueeze(attention_mask, rows)
    is_token = Cast<to = 1>(mask)
    is_padding = Sub(one, is_token)
    [mask_fill] fill = Mul(is_padding, lowest)
    masked = Add(scores, fill)
    attention = Softmax<axis = -1>(masked)
    [attend] context = MatMul(attention, v)
    attended = Add(x, context)
    [expand] hidden = MatMul(attended, expand_weights)
    active = Gelu(hidden)
    [project] update = MatMul(active, project_weights)
    updated = Add(attended, update)
    [norm] embeddings = LayerNormalization(updated, gain)
}}
"""


def main() -> None:
    random = np.random.default_rng(0)

    def dense(rows: int, columns: int) -> np.ndarray:
        return random.normal(scale=rows**-0.5, size=(rows, columns))

    weights = {
        "table": random.normal(size=(VOCABULARY, WIDTH)),
        "query_weights": dense(WIDTH, WIDTH) * WIDTH**-0.5,
        "key_weights": dense(WIDTH, WIDTH),
        "value_weights": dense(WIDTH, WIDTH),
        "expand_weights": dense(WIDTH, HIDDEN),
        "project_weights": dense(HIDDEN, WIDTH),
        "gain": np.ones(WIDTH),
    }
    model = onnx.parser.parse_model(GRAPH)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    Path("encoder.onnx").write_bytes(model.SerializeToString())

    Path("samples").mkdir(exist_ok=True)
    for number in range(32):
        mask = np.arange(TOKENS)[None] < random.integers(8, TOKENS)
        tokens = random.integers(1, VOCABULARY, size=mask.shape) * mask
        np.savez(f"samples/{number}.npz", input_ids=tokens, attention_mask=mask.astype(np.int64))


if __name__ == "__main__":
    main()
