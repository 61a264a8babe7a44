"""The quicker kernels against PyTorch's and transformers' own."""

import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

from vocal.encoders.bfloat16 import attention_by_head
from vocal.encoders.quick import quicken
from vocal.support.runtime import Runtime

AUTO = Runtime(device=torch.device("cpu"))


def test_attention_by_head_is_attention():
    query, key, value = torch.randn(3, 2, 4, 9, 8, generator=torch.Generator().manual_seed(0)) + 1
    expected = scaled_dot_product_attention(query, key, value, scale=0.3).transpose(1, 2)
    torch.testing.assert_close(attention_by_head(None, query, key, value, None, 0.3)[0], expected)


@pytest.mark.skipif(not AUTO.packs_bfloat16, reason="needs a processor with bfloat16")
@pytest.mark.parametrize("activation", ["gelu", "gelu_pytorch_tanh", "quick_gelu", "relu"])
@pytest.mark.parametrize("family", ["Dinov2", "SiglipVision", "OwlViTVision"])
@torch.no_grad()
def test_a_quickened_transformer_gives_what_it_does_in_float32(family, activation):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = getattr(transformers, f"{family}Config")(**sizes, hidden_act=activation)
    model, tokens = getattr(transformers, f"{family}Model")(config).eval(), torch.randn(2, 20, 32)
    blocks = getattr(model, "vision_model", model).encoder
    for part in blocks.parameters():
        part.normal_(0, 0.3)  # so that the layers outweigh their input
    expected = blocks(tokens)[0] - tokens
    quicken(blocks, AUTO)
    with AUTO.autocast():
        assert (blocks(tokens)[0] - tokens - expected).norm() < 0.02 * expected.norm()
