"""Runs in fairseq's own environment, so it imports nothing from VOCAL.

Arguments: a model's hub name or folder, and the two languages. It reads a JSON list of texts and
writes one JSON line, [text, translation], for each.
"""

import argparse
import json
import os
import sys

_BATCH_SIZE = 64


def main() -> None:
    # fairseq and fastBPE print their progress, the latter from C++: keep that out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import torch
    from fairseq.logging import meters
    from fairseq.models.transformer import TransformerModel

    # The published checkpoints hold their options, and training meters under the module's former name.
    timers = (meters.AverageMeter, meters.StopwatchMeter, meters.TimeMeter)
    torch.serialization.add_safe_globals(
        [argparse.Namespace, *timers, *((timer, f"fairseq.meters.{timer.__name__}") for timer in timers)]
    )
    name, source, target = sys.argv[1:]
    model = TransformerModel.from_pretrained(
        name, tokenizer="moses", bpe="fastbpe", source_lang=source, target_lang=target
    )
    model.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    texts = sorted(json.load(sys.stdin), key=len)
    for start in range(0, len(texts), _BATCH_SIZE):
        batch = texts[start : start + _BATCH_SIZE]
        lines = [" ".join(text.split()) for text in batch]
        tokens = [model.encode(line)[-model.max_positions[0] :] for line in lines]
        for text, found in zip(batch, model.generate(tokens, beam=5), strict=True):
            print(json.dumps([text, model.decode(found[0]["tokens"])]), file=replies, flush=True)


if __name__ == "__main__":
    main()
