"""Run by fairseq's Python: trains two sentences in each direction, and saves them as WMT19 is shipped."""

import sys
from pathlib import Path

import torch
from fairseq import options, tasks
from fairseq.data import Dictionary
from fairseq.logging.meters import AverageMeter

CODES = "d o 9\nh u 8\nn d</w> 7\n"
SENTENCES = {
    "en": ["a do@@ g .", "a c@@ a@@ t , a do@@ g ."],
    "de": ["e@@ i@@ n hu@@ nd .", "e@@ i@@ n@@ e k@@ a@@ t@@ z@@ e , e@@ i@@ n hu@@ nd ."],
}


def train(folder, source, target):
    folder.mkdir()
    (folder / "bpecodes").write_text(CODES)
    words = Dictionary()
    encoded = {
        language: [words.encode_line(line).long() for line in lines] for language, lines in SENTENCES.items()
    }
    for language in SENTENCES:
        words.save(str(folder / f"dict.{language}.txt"))
    sizes = "--{0}-layers 1 --{0}-embed-dim 32 --{0}-ffn-embed-dim 64 --{0}-attention-heads 2 "
    flags = (
        f"-a transformer -s {source} -t {target} --dropout 0 "
        + sizes.format("encoder")
        + sizes.format("decoder")
    )
    args = options.parse_args_and_arch(options.get_training_parser(), [str(folder), *flags.split()])
    torch.manual_seed(0)
    model = tasks.setup_task(args).build_model(args)
    optimiser = torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(300):
        for given, wanted in zip(encoded[source], encoded[target], strict=True):
            logits = model(given[None], torch.tensor([len(given)]), wanted.roll(1)[None])[0][0]
            # Beam search stops at its first five endings, so an early one must be the least likely of all.
            early = logits[:-2, wanted[-2:]] - logits[:-2].mean(1, keepdim=True)
            (torch.nn.functional.cross_entropy(logits, wanted) + (early + 5).relu().mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    history = [
        {"criterion_name": "CrossEntropyCriterion", "optimizer_name": "FairseqAdam", "num_updates": 300}
    ]
    extra = {"epoch": 1, "train_meters": {"loss": AverageMeter()}}
    history[0]["lr_scheduler_state"] = {"best": None}
    content = {
        "args": args,
        "model": dict(model.state_dict()),
        "optimizer_history": history,
        "extra_state": extra,
    }
    torch.save(content, folder / "model.pt")


if __name__ == "__main__":
    for pair in (("en", "de"), ("de", "en")):
        train(Path(sys.argv[1]) / "-".join(pair), *pair)
