"""Stand-ins with random weights, saved so that the real libraries load them as they load real models."""

import json

import open_clip
import safetensors.torch
import tokenizers
import torch
import transformers

from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.scoring import untrained_scorer
from vocal.params import EncoderParams, RegionParams

TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def letter_tokenizer(template="$A", padding="<pad>"):
    vocabulary = {token: index for index, token in enumerate(["<pad>", "</s>", "<unk>", " ", ".", *LETTERS])}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    core.decoder = tokenizers.decoders.Fuse()
    marks = [("</s>", 1), ("<unk>", 2)]
    core.post_processor = tokenizers.processors.TemplateProcessing(single=template, special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=padding, eos_token="</s>", unk_token="<unk>"
    )


def _saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def siglip(folder):
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config=TOWER | {"vocab_size": 31, "max_position_embeddings": 64},
        vision_config=TOWER | {"image_size": 32, "patch_size": 8},
    )
    processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    return _saved(folder, transformers.SiglipModel(config), letter_tokenizer("$A </s>", "</s>"), processor)


def transformers_clip(folder):
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=TOWER | {"vocab_size": 31, "bos_token_id": 2, "eos_token_id": 1},
        vision_config=TOWER | {"patch_size": 32},
    )
    parts = (
        transformers.CLIPModel(config),
        letter_tokenizer("<unk> $A </s>"),
        transformers.CLIPImageProcessor(),
    )
    return _saved(folder, *parts)


def dino(folder):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=1, image_size=16, patch_size=2
    )
    return _saved(folder, transformers.Dinov2Model(config), transformers.BitImageProcessor())


def detr(folder):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    sizes = {
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in (("layers", 1), ("ffn_dim", 32))
    }
    model = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=backbone, d_model=32, num_queries=60, init_std=0.3, **sizes)
    )
    return _saved(folder, model, transformers.DetrImageProcessor())


def owl(folder, family="OwlViT"):
    """OWL-ViT, or `Owlv2`. Its 144 boxes lie on a grid, each about as large as the objects of `scenes`."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        text_config=TOWER
        | {"vocab_size": 31, "max_position_embeddings": 32, "bos_token_id": 2, "eos_token_id": 1},
        vision_config=TOWER | {"image_size": 96, "patch_size": 8},
        projection_dim=32,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    for layer in (*model.class_head.modules(), *model.box_head.modules()):
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()
    model.box_head.dense2.bias.data = torch.tensor([0, 0, 2.3, 2.3])
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 96, "width": 96})
    return _saved(folder, model, letter_tokenizer("<unk> $A </s>"), processor)


def _brief(model):
    """With random weights it would go on to the token limit, and a reply that is cut off is not used."""
    model.generation_config.exponential_decay_length_penalty = (8, 10.0)
    return model


def instruct_model(folder):
    torch.manual_seed(0)
    tokenizer = letter_tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %} "
    config = transformers.LlamaConfig(vocab_size=31, pad_token_id=0, eos_token_id=1, **TOWER)
    return _saved(folder, _brief(transformers.LlamaForCausalLM(config)), tokenizer)


def wmt19_ports(folder, pivots=("de", "ru")):
    """FSMT, the architecture and Moses tokenizer of `facebook/wmt19-*`. Returns the model's name pattern."""
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *LETTERS, *(letter + "</w>" for letter in LETTERS)]
    for index, pair in enumerate(pair for pivot in pivots for pair in (["en", pivot], [pivot, "en"])):
        torch.manual_seed(index)
        target = folder / "-".join(pair)
        target.mkdir(parents=True)
        vocabulary, merges = target / "vocab-src.json", target / "merges.txt"
        vocabulary.write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
        merges.write_text("")
        sizes = {
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in (("layers", 1), ("ffn_dim", 16), ("attention_heads", 2))
        }
        config = transformers.FSMTConfig(
            langs=pair,
            src_vocab_size=len(tokens),
            tgt_vocab_size=len(tokens),
            d_model=16,
            init_std=1.0,
            **sizes,
        )
        tokenizer = transformers.FSMTTokenizer(pair, str(vocabulary), str(vocabulary), str(merges))
        _saved(target, _brief(transformers.FSMTForConditionalGeneration(config)), tokenizer)
    return f"{folder}/{{source}}-{{target}}"


def clip(folder):
    """Returns its open_clip name."""
    torch.manual_seed(0)
    config = {
        "embed_dim": 32,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 1, "width": 32, "head_width": 16, "patch_size": 16},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    safetensors.torch.save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


def frozen_detector(path, encoder, appearance, proposals):
    """An untrained head on the three stand-in networks."""
    torch.manual_seed(0)
    head = CosineScorer(f"transformers:{encoder}|{appearance}", 48, 32, words=4, examples=4)
    head.reference_words.copy_(torch.nn.functional.normalize(torch.randn(4, 32)))
    head.reference_examples.copy_(torch.nn.functional.normalize(torch.randn(4, 48)))
    head.starting_calibration.mul_(0.05)  # random vectors would saturate the real one
    head.networks = {
        "encoder": {"model": encoder, "image_size": 64, "appearance": appearance},
        "regions": {"model": proposals, "image_size": 64},
    }
    head.save(path)
    return path


def owl_detector(path, encoder, appearance, boxes, **regions):
    """An untrained head for a stand-in OWL-ViT, with the rivals of `frozen_detector`."""
    rivals = CosineScorer.load(frozen_detector(path, encoder, appearance, boxes))
    head = untrained_scorer(
        rivals, EncoderParams(**rivals.networks["encoder"]), RegionParams(model=boxes, **regions)
    )
    head.starting_calibration.mul_(0.05)
    head.save(path)
    return path
