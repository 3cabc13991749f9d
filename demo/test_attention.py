"""A Triton flash-attention kernel that needs 96 KB of LDS. The test knows nothing of the shim."""

import numpy as np
import torch

from tests.corpus.kernels import attn_fwd

TOKENS, DEPTH, ROWS, COLUMNS = 512, 64, 128, 128


def causal_attention(q, k, v, scale):
    weights = np.tril(np.exp2(q.astype(float) @ k.astype(float).T * scale))
    return weights @ v.astype(float) / weights.sum(1, keepdims=True)


def test_flash_attention_matches_numpy():
    q, k, v = np.random.default_rng(0).standard_normal((3, TOKENS, DEPTH)).astype(np.float16)
    scale = DEPTH**-0.5
    output = torch.Tensor(np.full_like(q, np.nan))
    log_sums = torch.Tensor(np.zeros(TOKENS, np.float32))

    inputs = map(torch.Tensor, (q, k, v))
    kernel = attn_fwd[(TOKENS // ROWS,)](
        *inputs, output, log_sums, TOKENS, scale, ROWS, COLUMNS, DEPTH, num_warps=16, num_stages=3
    )
    torch.cuda.synchronize()

    error = np.abs(output.read() - causal_attention(q, k, v, scale)).max()
    print(f"\n{kernel.name} used {kernel.metadata.shared} bytes of LDS; largest difference from NumPy: {error:.1e}")
    assert error < 2e-3
