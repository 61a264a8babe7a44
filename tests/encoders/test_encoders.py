"""Both back ends through their real libraries, with tiny stand-in models."""

import open_clip
import pytest
import torch
import transformers
from PIL import Image
from torch.nn.functional import normalize

from vocal.encoders.appearance import Dino
from vocal.encoders.build import build_encoder, encoder_key
from vocal.encoders.dense import overlap_weights
from vocal.encoders.identity import identity_of, params_of_identity, same_space
from vocal.encoders.int8 import Int8Linear
from vocal.encoders.towers import check_open_clip
from vocal.encoders.word_reader import WordReader
from vocal.params import EncoderParams
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime, uses_int8

PHOTO = Image.effect_mandelbrot((90, 60), (-2, -1, 1, 1), 30).convert("RGB")
BOXES = torch.tensor([[5.0, 5, 50, 40], [40, 10, 90, 60], [3, 3, 3, 3]])
FLOAT32 = Runtime("float32")
TEXTS = ["A Dog", "a long wooden bench in a park", "x"]


@pytest.fixture(params=["siglip", "clip"])
def params(request):
    backend = {"siglip": "transformers", "clip": "open_clip"}[request.param]
    return EncoderParams(
        backend=backend, model=request.getfixturevalue(request.param), image_size=64, appearance=None
    )


def test_the_protocol(params):
    encoder = build_encoder(params, FLOAT32)
    (tokens,) = encoder.encode([PHOTO])
    outputs = {
        (4, 32): encoder.embed_texts([*TEXTS, "word " * 200]),
        (3, 32): encoder.embed_regions(PHOTO, BOXES, tokens),
        (3, 5, 32): encoder.embed_augmented(PHOTO, BOXES, tokens, 5, [0, 1, 2]),
        (1, 3, 32): encoder.embed_pictures([PHOTO], 2, 0),
        (0, 32): encoder.embed_regions(PHOTO, BOXES[:0], tokens),
    }
    for shape, vectors in outputs.items():
        torch.testing.assert_close(vectors.norm(dim=-1), torch.ones(shape[:-1]))
    alone = encoder.embed_augmented(PHOTO, BOXES[1:2], tokens, 5, [1])[0]
    torch.testing.assert_close(alone, outputs[3, 5, 32][1])
    assert not alone[0].allclose(alone[1])


def test_a_second_network_adds_a_unit_vector_to_pictures_and_nothing_to_texts(params, dino, siglip):
    both = params.model_copy(update={"appearance": dino})
    plain, encoder = build_encoder(params, FLOAT32), build_encoder(both, FLOAT32)
    for embed, added in (
        (lambda e: e.embed_texts(TEXTS), 0),
        (lambda e: e.embed_regions(PHOTO, BOXES, *e.encode([PHOTO], appearance=False)), 0),
        (lambda e: e.embed_regions(PHOTO, BOXES, *e.encode([PHOTO])), 1),
        (lambda e: e.embed_augmented(PHOTO, BOXES, *e.encode([PHOTO]), 2, [0, 1, 2]), 1),
        (lambda e: e.embed_pictures([PHOTO], 2, 0), 1),
    ):
        first, second = embed(encoder).split([32, 16], -1)
        torch.testing.assert_close(first, embed(plain))
        assert (second.norm(dim=-1) - added).abs().max() < 1e-5
    assert identity_of(params_of_identity(encoder.identity)) == encoder.identity == identity_of(both)
    with pytest.raises(VocalError, match="is not a DINOv2"):
        build_encoder(params.model_copy(update={"appearance": siglip}), FLOAT32)


def test_an_identity_tells_how_boxes_are_read_and_one_that_does_not_fits_any():
    small, large, crops = (
        EncoderParams(**values) for values in ({"image_size": 64}, {}, {"regions": "crops"})
    )
    released = "transformers:google/siglip-base-patch16-224|facebook/dinov2-small"
    for params in (small, large, crops):
        assert params_of_identity(identity_of(params)) == params
        assert same_space(released, identity_of(params))
        assert same_space(identity_of(small), identity_of(params)) == (params == small)
    assert not same_space(released, identity_of(EncoderParams(appearance=None)))


def test_an_encoder_gives_the_same_in_a_batch_alone_and_through_the_cache(params, dino, monkeypatch):
    monkeypatch.setattr(Runtime, "batch_size", 8)
    params, photos = params.model_copy(update={"appearance": dino}), [PHOTO, PHOTO.rotate(90), PHOTO]
    plain, cached = (build_encoder(params, FLOAT32, cached=choice) for choice in (False, True))
    batch = plain.encode(photos)
    assert not any(cache_folder().iterdir())
    torch.testing.assert_close([plain.encode([photo])[0] for photo in photos], batch)
    cached.encode(photos[1:2])
    torch.testing.assert_close(cached.encode(photos), batch)
    monkeypatch.setattr(Dino, "__call__", None)
    torch.testing.assert_close(cached.encode(photos), batch)
    regions = [one.embed_regions(PHOTO, BOXES, batch[0]) for one in (plain, cached, cached)]
    torch.testing.assert_close(regions[1:], regions[:1] * 2)


def test_siglip_text_is_lower_cased_and_padded_to_its_full_length(siglip):
    ids = transformers.AutoTokenizer.from_pretrained(siglip)(["a dog"], padding="max_length", max_length=64)
    model = transformers.AutoModel.from_pretrained(siglip)
    expected = model.get_text_features(input_ids=torch.tensor(ids["input_ids"])).pooler_output
    found = build_encoder(EncoderParams(model=siglip, appearance=None), FLOAT32).embed_texts(["A Dog"])
    torch.testing.assert_close(found, normalize(expected))


def test_tokens_count_by_their_overlap_with_the_box():
    weights = overlap_weights(torch.tensor([[0.25, 0, 1, 0.5]]), grid=2)
    torch.testing.assert_close(weights, torch.tensor([[1 / 3, 2 / 3, 0, 0]]))


def test_openai_weights_with_the_wrong_activation_are_refused():
    check_open_clip("ViT-B-32-quickgelu", "openai")
    with pytest.raises(VocalError, match="ViT-B-32-quickgelu"):
        check_open_clip("ViT-B-32", "openai")


def test_a_tags_key_changes_with_its_revision_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    folder, keys = tmp_path / "models--timm--vit_base_patch32_clip_224.openai", []
    (folder / "refs").mkdir(parents=True)
    for revision in ("a" * 40, "b" * 40, "a" * 40):
        (folder / "snapshots" / revision).mkdir(parents=True, exist_ok=True)
        (folder / "snapshots" / revision / "open_clip_model.safetensors").touch()
        (folder / "refs/main").write_text(revision)
        params = EncoderParams(
            backend="open_clip", model="ViT-B-32-quickgelu", pretrained="openai", appearance=None
        )
        keys.append(encoder_key(params, FLOAT32))
    assert keys[0] == keys[2] != keys[1]


def test_real_words_read_as_open_clip_reads_them(clip):
    reader = WordReader(EncoderParams(backend="open_clip", model=clip), "float32")
    model, tokens = open_clip.create_model(clip).eval(), open_clip.get_tokenizer(clip)(TEXTS)
    before_norm = []
    model.ln_final.register_forward_pre_hook(lambda _, inputs: before_norm.append(inputs[0]))
    read = reader.read_as_sentence(*reader.spell(TEXTS)).cpu()
    torch.testing.assert_close(read, model.encode_text(tokens, True))
    torch.testing.assert_close(
        reader.embed_texts(TEXTS), normalize(before_norm[0][range(3), tokens.argmax(1)])
    )


@pytest.mark.parametrize("kind", ["siglip", "transformers_clip"])
def test_real_words_read_as_transformers_reads_them(request, kind):
    params, texts = (
        EncoderParams(model=request.getfixturevalue(kind), appearance=None),
        [*TEXTS, "word " * 99],
    )
    reader = WordReader(params, "float32")
    expected = build_encoder(params, FLOAT32).embed_texts(texts)
    torch.testing.assert_close(reader.read_as_sentence(*reader.spell(texts)).cpu(), expected)


@pytest.mark.parametrize("padding", [None, 4])
def test_a_sentence_ignores_its_batch_and_passes_gradients_to_its_words_alone(params, padding):
    reader = WordReader(params, "float32", padding)
    words, lengths = torch.randn(2, 4, 32, requires_grad=True), torch.tensor([2, 4])
    read = reader.read_as_class(words, lengths)
    torch.testing.assert_close(read[:1], reader.read_as_class(words[:1, :2], lengths[:1]))
    read[0, 0].backward()
    assert words.grad.any(-1).tolist() == [[True, True, False, False], [False] * 4]


@pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="needs torch's x86 kernels")
def test_int8_keeps_small_tokens_beside_a_huge_token_and_a_huge_channel():
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(96, 40), torch.randn(2, 9, 96)
    tokens[:, 0] *= 1000
    tokens[..., 5] = 100 * tokens[..., 5].sign()
    layer.weight.data[:, 5] = 0  # so that only rounding lets that channel through
    exact = layer(tokens).detach()
    errors = (Int8Linear(layer)(tokens) - exact).norm(dim=-1) / exact.norm(dim=-1)
    assert errors.max() < 0.2
    assert not uses_int8("float32")
