"""Hugging Face's architectures, small, with random weights and without dropout."""

import samples
import transformers as hf
from casebook import GENTLE, SGD, Case
from samples import CLASSES, VOCABULARY
from torch import nn


class Logits(nn.Module):
    def __init__(self, model, keywords):
        super().__init__()
        self.model, self.keywords = model, keywords

    def logits(self, *inputs):
        return self.model(**dict(zip(self.keywords, inputs, strict=True))).logits


class OneInput(Logits):
    def forward(self, a):
        return self.logits(a)


class TwoInputs(Logits):
    def forward(self, a, b):
        return self.logits(a, b)


class ThreeInputs(Logits):
    def forward(self, a, b, c):
        return self.logits(a, b, c)


def without_dropout(config):
    for key, value in config.to_dict().items():
        if isinstance(value, float) and "drop" in key:
            setattr(config, key, 0.0)
    config.use_cache = False
    return config


def case(name, data, inputs, settings, **options):
    def model():
        kind = getattr(hf, name)
        wrapper = (OneInput, TwoInputs, ThreeInputs)[len(inputs) - 1]
        return wrapper(kind(without_dropout(kind.config_class(**settings))), inputs)

    return Case(model, data, inputs=inputs, **{"exporters": ("dynamo",)} | options)


BOTH = ("dynamo", "script")
MASKED = ("input_ids", "attention_mask")
SPECIAL = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SPECIAL | LAYERS | {"max_position_embeddings": 16}
GROUPED = TEXT | {"num_key_value_heads": 1, "head_dim": 8}
IMAGE = {"image_size": 16, "patch_size": 4, "num_labels": CLASSES}
SPEECH = LAYERS | {
    "conv_dim": [6, 6],
    "conv_stride": [3, 2],
    "conv_kernel": [5, 3],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
    "apply_spec_augment": False,
    "classifier_proj_size": 8,
    "num_labels": CLASSES,
}
PAIR = SPECIAL | {"d_model": 16, "decoder_start_token_id": 1}
for side in ("encoder", "decoder"):
    PAIR |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}


def causal(name, settings, **options):
    return case(name, samples.text, ("input_ids",), settings, **options)


def padded(name, settings, **options):
    return case(name, samples.padded_text, MASKED, settings, **options)


def sorter(name, settings, **options):
    return case(name, samples.padded_labelled_text, MASKED, settings | {"num_labels": CLASSES}, **options)


def translator(name, settings, **options):
    return case(name, samples.translated, (*MASKED, "decoder_input_ids"), settings, **options)


def viewer(name, settings, side=16, **options):
    settings = settings | {"num_labels": CLASSES}
    return case(name, samples.labelled(3, side, side), ("pixel_values",), settings, **options)


CASES = {
    "hf_vit": viewer("ViTForImageClassification", LAYERS | IMAGE, exporters=BOTH),
    "hf_convnext": viewer(
        "ConvNextForImageClassification",
        {"num_stages": 2, "hidden_sizes": [8, 12], "depths": [1, 1], "layer_scale_init_value": 0.5},
        exporters=BOTH,
    ),
    "hf_swin": viewer(
        "SwinForImageClassification",
        IMAGE | {"patch_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4},
        plain_attention=True,
    ),
    "hf_mobilenet_v2": viewer(
        "MobileNetV2ForImageClassification",
        {"depth_multiplier": 0.1, "output_stride": 8, "expand_ratio": 2, "finegrained_output": False},
        32,
        optimizer=GENTLE,
    ),
    "hf_t5": translator(
        "T5ForConditionalGeneration",
        SPECIAL
        | {
            "d_model": 16,
            "d_kv": 8,
            "d_ff": 24,
            "num_layers": 2,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
        plain_attention=True,
    ),
    "hf_bart": translator("BartForConditionalGeneration", PAIR | {"max_position_embeddings": 16}),
    "hf_whisper": case(
        "WhisperForConditionalGeneration",
        samples.transcribed(6, 20),
        ("input_features", "decoder_input_ids"),
        PAIR
        | {
            "num_mel_bins": 6,
            "max_source_positions": 10,
            "max_target_positions": 8,
            "begin_suppress_tokens": None,
        },
    ),
    "hf_qwen2": padded("Qwen2ForCausalLM", GROUPED),
    "hf_gemma2": causal("Gemma2ForCausalLM", GROUPED | {"sliding_window": 4}),
    "hf_gpt_neox": causal("GPTNeoXForCausalLM", TEXT),
    "hf_distilbert": sorter(
        "DistilBertForSequenceClassification",
        SPECIAL | {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 16},
        exporters=BOTH,
    ),
    "hf_roberta": padded("RobertaForMaskedLM", TEXT),
    "hf_gpt2_classifier": sorter("GPT2ForSequenceClassification", TEXT, optimizer=SGD),
    "hf_mixtral": causal(
        "MixtralForCausalLM",
        GROUPED | {"num_local_experts": 3, "num_experts_per_tok": 2, "experts_implementation": "batched_mm"},
    ),
    "hf_phi": causal("PhiForCausalLM", TEXT),
    "hf_opt": padded("OPTForCausalLM", TEXT | {"ffn_dim": 24, "word_embed_proj_dim": 8}),
    "hf_bloom": padded("BloomForCausalLM", SPECIAL | {"hidden_size": 16, "n_layer": 2, "n_head": 2}),
    "hf_falcon": causal("FalconForCausalLM", TEXT),
    "hf_gptj": causal("GPTJForCausalLM", TEXT | {"rotary_dim": 4}),
    "hf_mamba": causal(
        "MambaForCausalLM", SPECIAL | {"hidden_size": 8, "state_size": 4, "num_hidden_layers": 2}
    ),
    "hf_albert": padded("AlbertForMaskedLM", TEXT | {"embedding_size": 8}, exporters=BOTH),
    "hf_deberta": sorter(
        "DebertaV2ForSequenceClassification",
        TEXT
        | {
            "relative_attention": True,
            "pos_att_type": ["p2c", "c2p"],
            "position_buckets": 8,
            "pooler_hidden_size": 16,
        },
    ),
    "hf_modernbert": padded(
        "ModernBertForMaskedLM", TEXT | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2}
    ),
    "hf_beit": viewer(
        "BeitForImageClassification",
        LAYERS | IMAGE | {"use_relative_position_bias": True},
        plain_attention=True,
    ),
    "hf_dinov2": viewer("Dinov2ForImageClassification", LAYERS | IMAGE, 24),
    "hf_segformer": viewer(
        "SegformerForImageClassification",
        {
            "num_encoder_blocks": 2,
            "depths": [1, 1],
            "sr_ratios": [2, 1],
            "hidden_sizes": [8, 12],
            "patch_sizes": [7, 3],
            "strides": [4, 2],
            "num_attention_heads": [1, 2],
            "mlp_ratios": [2, 2],
        },
    ),
    "hf_poolformer": viewer(
        "PoolFormerForImageClassification",
        {
            "num_encoder_blocks": 2,
            "depths": [1, 1],
            "hidden_sizes": [8, 12],
            "patch_sizes": [7, 3],
            "strides": [4, 2],
            "padding": [2, 1],
            "layer_scale_init_value": 0.5,
        },
        exporters=BOTH,
    ),
    "hf_wav2vec2": case("Wav2Vec2ForSequenceClassification", samples.labelled(90), ("input_values",), SPEECH),
    "hf_mistral": padded("MistralForCausalLM", GROUPED | {"sliding_window": 4}),
    "hf_gpt_neo": causal(
        "GPTNeoForCausalLM", TEXT | {"attention_types": [[["global", "local"], 1]], "window_size": 4}
    ),
    "hf_mpnet": sorter("MPNetForSequenceClassification", TEXT),
    "hf_xlnet": sorter(
        "XLNetForSequenceClassification",
        SPECIAL | {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 24},
        exporters=("script",),  # the default exporter fails on its mask
    ),
    "hf_convbert": padded("ConvBertForMaskedLM", TEXT | {"embedding_size": 16, "conv_kernel_size": 3}),
    "hf_roformer": padded("RoFormerForMaskedLM", TEXT),
    "hf_mobilevit": viewer(
        "MobileViTForImageClassification",
        {
            "hidden_sizes": [8, 8, 8],
            "neck_hidden_sizes": [4, 4, 8, 8, 8, 8, 8],
            "expand_ratio": 1.0,
            "num_attention_heads": 2,
            "output_stride": 8,
        },
        32,
        optimizer=GENTLE,
    ),
    "hf_swinv2": viewer(
        "Swinv2ForImageClassification",
        IMAGE | {"patch_size": 2, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
    ),
    "hf_bit": viewer(
        "BitForImageClassification",
        {
            "embedding_size": 8,
            "hidden_sizes": [16, 32],
            "depths": [1, 1],
            "num_groups": 2,
            "global_padding": "same",
        },
        optimizer=SGD,
    ),
    "hf_focalnet": viewer(
        "FocalNetForImageClassification", IMAGE | {"embed_dim": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    ),
    "hf_videomae": case(
        "VideoMAEForVideoClassification",
        samples.labelled(4, 3, 8, 8),
        ("pixel_values",),
        LAYERS | IMAGE | {"image_size": 8, "num_frames": 4},
    ),
    "hf_wavlm": case("WavLMForSequenceClassification", samples.labelled(90), ("input_values",), SPEECH),
}
