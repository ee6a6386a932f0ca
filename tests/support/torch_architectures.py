"""Small, seeded instances of architectures from transformers and timm, with inputs at two sizes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.export import Dim


class Architecture(NamedTuple):
    build: Callable[[], torch.nn.Module]
    # The keyword inputs for a batch and a length, and the axes of each that may vary.
    inputs: Callable[[int, int], dict]
    axes: dict


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length // 2 :] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def pairs(batch, length):
    return tokens(batch, length) | {"decoder_input_ids": torch.randint(3, 99, (batch, length - 3))}


def pictures(name, side=None):
    return lambda batch, length: {name: torch.randn(batch, 3, *[side or 8 * length] * 2)}


def _from_transformers(kind, head="Model", **settings):
    def build():
        import transformers

        config = getattr(transformers, f"{kind}Config")(**settings)
        return getattr(transformers, f"{kind}{head}")(config)

    return build


SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
TEXT = SMALL | {"vocab_size": 99}
DECODER = TEXT | {"num_key_value_heads": 2, "use_cache": False, "pad_token_id": 0}
BART = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "vocab_size": 99,
    "use_cache": False,
}
BART |= {
    f"{side}_{what}": 4
    for side in ("encoder", "decoder")
    for what in ("attention_heads", "ffn_dim")
}
TOKEN_AXES = {"input_ids": (0, 1), "attention_mask": (0, 1)}


def _text(kind, head="Model", **settings):
    return Architecture(_from_transformers(kind, head, **settings), tokens, TOKEN_AXES)


def _translator(kind, **settings):
    build = _from_transformers(kind, "ForConditionalGeneration", **settings)
    return Architecture(build, pairs, TOKEN_AXES | {"decoder_input_ids": (0, 1)})


def _vision(kind, head="Model", side=None, **settings):
    axes = {"pixel_values": (0,) if side else (0, 2, 3)}
    return Architecture(
        _from_transformers(kind, head, **settings), pictures("pixel_values", side), axes
    )


def _timm(name, side=None, **settings):
    def build():
        import timm

        return timm.create_model(name, num_classes=10, **settings)

    return Architecture(build, pictures("x", side), {"x": (0,) if side else (0, 2, 3)})


def _speech(batch, length):
    return {
        "input_features": torch.randn(batch, 8, 40),
        "decoder_input_ids": torch.randint(3, 99, (batch, length)),
    }


ARCHITECTURES = {
    "albert": _text("Albert", **TEXT, embedding_size=16),
    "bert": _text("Bert", "ForMaskedLM", **TEXT),
    "bloom": _text(
        "Bloom", "ForCausalLM", vocab_size=99, hidden_size=32, n_head=4, use_cache=False
    ),
    "clip-text": _text("CLIPText", **TEXT, bos_token_id=0, eos_token_id=2),
    "deberta-v2": _text(
        "DebertaV2",
        **TEXT,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
    ),
    "distilbert": _text(
        "DistilBert",
        "ForSequenceClassification",
        vocab_size=99,
        dim=32,
        n_layers=2,
        n_heads=4,
        hidden_dim=48,
    ),
    "gemma2": _text("Gemma2", "ForCausalLM", **DECODER, head_dim=8, sliding_window=4),
    "gpt2": _text(
        "GPT2", "LMHeadModel", vocab_size=99, n_embd=32, n_layer=2, n_head=4, use_cache=False
    ),
    "gpt-neox": _text("GPTNeoX", "ForCausalLM", **TEXT, use_cache=False),
    "llama": _text("Llama", "ForCausalLM", **DECODER),
    "modernbert": _text("ModernBert", **TEXT, pad_token_id=0, local_attention=4),
    "mpnet": _text("MPNet", **TEXT),
    "qwen3": _text("Qwen3", "ForCausalLM", **DECODER, head_dim=8),
    "roberta": _text("Roberta", "ForTokenClassification", **TEXT),
    "bart": _translator("Bart", **BART),
    "t5": _translator(
        "T5", vocab_size=99, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4, use_cache=False
    ),
    "whisper": Architecture(
        _from_transformers(
            "Whisper", **BART, num_mel_bins=8, max_source_positions=20, pad_token_id=0
        ),
        _speech,
        {"input_features": (0,), "decoder_input_ids": (0, 1)},
    ),
    "wav2vec2": Architecture(
        _from_transformers(
            "Wav2Vec2",
            "ForCTC",
            **TEXT,
            conv_dim=(16, 16),
            conv_stride=(5, 2),
            conv_kernel=(10, 3),
            num_conv_pos_embeddings=8,
            num_conv_pos_embedding_groups=2,
        ),
        lambda batch, length: {"input_values": torch.randn(batch, 50 * length)},
        {"input_values": (0, 1)},
    ),
    "convnext": _vision("ConvNext", hidden_sizes=[8, 16], depths=[1, 1], num_stages=2),
    "dinov2": _vision("Dinov2", **SMALL, image_size=32, patch_size=8),
    "mobilenet-v2": _vision("MobileNetV2", depth_multiplier=0.25, side=64),
    "resnet": _vision("ResNet", embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2]),
    "segformer": _vision(
        "Segformer",
        "ForSemanticSegmentation",
        hidden_sizes=[8, 16, 20, 32],
        depths=[1] * 4,
        decoder_hidden_size=16,
    ),
    "swin": _vision(
        "Swin", side=32, image_size=32, embed_dim=8, depths=[2, 1], num_heads=[2, 4], window_size=4
    ),
    "vit": _vision("ViT", "ForImageClassification", side=32, **SMALL, image_size=32, patch_size=8),
    "timm-coat": _timm("coat_lite_tiny", side=64, img_size=64, serial_depths=(1, 1, 1, 1)),
    "timm-convnextv2": _timm("convnextv2_atto", depths=(1, 1, 1, 1)),
    "timm-efficientnet": _timm("test_efficientnet"),
    "timm-eva": _timm("eva02_tiny_patch14_224", side=56, img_size=56, depth=2),
    "timm-levit": _timm("levit_128s", side=64, img_size=64, depth=(1, 1, 1)),
    "timm-maxvit": _timm("maxvit_pico_rw_256", side=64, img_size=64),
    "timm-mixer": _timm("mixer_s32_224", side=64, img_size=64),
    "timm-nfnet": _timm("test_nfnet"),
    "timm-poolformer": _timm("poolformer_s12"),
    "timm-resnest": _timm("resnest14d"),
}


def seeded(name):
    """The model in inference mode. Its statistics and gains are moved from their neutral values."""
    torch.manual_seed(0)
    model = ARCHITECTURES[name].build().eval()
    with torch.no_grad():
        for key, x in model.state_dict().items():
            if x.is_floating_point() and x.ndim == 1:
                x += 0.1 * (torch.rand_like(x) if "var" in key else torch.randn_like(x))
    return model


def dynamic_shapes(name):
    return {key: dict.fromkeys(axes, Dim.AUTO) for key, axes in ARCHITECTURES[name].axes.items()}
