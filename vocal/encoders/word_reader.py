"""A frozen text tower that reads word vectors, real or made up, and lets gradients through."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from torch.nn.utils.rnn import pad_sequence

from vocal.encoders import text_stacks
from vocal.encoders.cached import cached_text_embeddings
from vocal.encoders.identity import weights_key
from vocal.params import EncoderParams, Precision
from vocal.support.cache import code_digest, digest
from vocal.support.runtime import Runtime


class WordReader:
    """A `TextEncoder` in the space where `baron` classifies.

    Sentences are `words` (N, L, W), of which the first `lengths` (N,) count. Results have unit length,
    and are on the device of the `words`.
    """

    def __init__(self, params: EncoderParams, precision: Precision, padding: int | None = None) -> None:
        """`padding` keeps only that many of SigLIP's last paddings: much faster, but another space."""
        if params.backend == "open_clip":
            self._stack = text_stacks.open_clip_stack(params.model, params.pretrained)
        else:
            self._stack = text_stacks.transformers_stack(params.model)
        self._runtime = Runtime(precision)
        self._padding = None if self._stack.causal else padding
        space = f"words{self._padding or ''}"
        self.identity = ":".join(filter(None, [params.backend, params.model, params.pretrained, space]))
        self._cache_key = digest(
            self.identity,
            weights_key(params),
            self._runtime.dtype,
            code_digest(__file__, text_stacks.__file__),
        )
        self.word_width = self._stack.tokens.embedding_dim
        marks = self._stack.tokenize("")
        self._start, self._end = self._stack.tokens.weight[[marks[0], marks[-1]]]
        self.width = self.read_as_class(*self.spell(["a"])).shape[1]

    def spell(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The `words` and `lengths` of real texts."""
        ids = [self._stack.tokenize(text)[int(self._stack.causal) : -1] for text in texts]
        rows = pad_sequence([torch.tensor(row, dtype=torch.long) for row in ids], batch_first=True)
        device = self._end.device
        return self._stack.tokens(rows.to(device)), torch.tensor(list(map(len, ids)), device=device)

    def read_as_class(self, words: Tensor, lengths: Tensor) -> Tensor:
        """(N, D). CLIP stops before its final norm and projection, so as to overfit base classes less."""
        if not self._stack.causal:
            return self.read_as_sentence(words, lengths)
        return normalize(self._read(words, lengths), dim=-1).to(words.device)

    def read_as_sentence(self, words: Tensor, lengths: Tensor) -> Tensor:
        """(N, D'), through the whole tower."""
        return normalize(self._stack.project(self._read(words, lengths)), dim=-1).to(words.device)

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return cached_text_embeddings(
            self._cache_key, texts, lambda new: self.read_as_class(*self.spell(new))
        )

    def _read(self, words: Tensor, lengths: Tensor) -> Tensor:
        """(N, W), the last block's output where the tower pools."""
        words, lengths = words.to(self._end.device), lengths.to(self._end.device)
        if not len(words):
            return words.sum(1)
        hidden, mask, pooled = (self._causal if self._stack.causal else self._padded)(words, lengths)
        with self._runtime.autocast():
            hidden = self._stack.blocks(hidden, mask)
        return hidden[torch.arange(len(hidden)), pooled].float()

    def _ended(self, words: Tensor, lengths: Tensor, extra: int) -> Tensor:
        """(N, L + extra, W), with the end token after each sentence's words."""
        slots = torch.arange(words.shape[1] + extra, device=words.device)
        return torch.where((slots < lengths[:, None])[..., None], pad(words, (0, 0, 0, extra)), self._end)

    def _causal(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = torch.cat([self._start.expand(len(words), 1, -1), self._ended(words, lengths, 1)], dim=1)
        size = hidden.shape[1]
        mask = hidden.new_full((size, size), -torch.inf).triu(1)[None, None]
        return hidden + self._stack.positions[:size], mask, lengths + 1

    def _padded(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """SigLIP pads to 64 with its end token, attends to all of them, and pools at the last."""
        size, held = len(self._stack.positions), words.shape[1] + 1
        places = torch.arange(size, device=words.device)
        visible = (places <= lengths[:, None]) | (places >= size - (self._padding or size))
        used = (places < held) | visible.any(0)
        hidden = (self._ended(words, lengths, size - held + 1) + self._stack.positions)[:, used]
        mask = visible[:, None, None, used].float().log().expand(-1, 1, hidden.shape[1], -1)
        return hidden, mask, torch.full_like(lengths, -1)
