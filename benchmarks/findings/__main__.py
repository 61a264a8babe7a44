"""Runs the rows of each `vocal study`, and writes their tables and the differences to reports/findings.md."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.findings.claims import claims_report
from benchmarks.findings.inputs import Inputs, gather
from benchmarks.findings.runs import changed, run
from vocal.params import Params
from vocal.project.params_file import parse_params, read_yaml
from vocal.project.studies.experiments import Result
from vocal.project.studies.plans import STUDIES
from vocal.support.errors import exit_on_error
from vocal.support.files import write_text
from vocal.support.progress import progress

_SETTINGS, _PAPER = (
    Path(__file__).with_name("settings.yaml"),
    Path(__file__).parents[2] / "profiles/lvis.yaml",
)
_FIRST_PAPER = {"data.examples_per_class": 5, "backtranslate.pivots": [], "synonyms.sets": 0}
_SHARED_BY_ROWS: dict[str, dict[str, Any]] = {
    "classifiers": _FIRST_PAPER,
    "examples": _FIRST_PAPER,
    "synonyms": {"data.examples_per_class": 1, "detector.classifier": "name"},
}
_FURTHER_ROWS: dict[str, dict[str, Any]] = {
    "name": {"detector.classifier": "name"},
    "text_descriptions": {"detector.classifier": "text_descriptions"},
    "multimodal, alpha 1": {"alpha": 1.0},
}


def settings(root: Path, descriptions: Path, synonyms: Path) -> Params:
    paper = {key: value for key, value in read_yaml(_PAPER).items() if key in ("encoder", "align")}
    files = {"data.root": root, "describe.file": descriptions, "data.synonyms": synonyms}
    return changed(parse_params(paper | read_yaml(_SETTINGS), _SETTINGS), files)


def report(inputs: Inputs, params: Params, repeats: int) -> str:
    @cache  # the studies share some rows
    def result(params_json: str) -> Result:
        return run(inputs, Params.model_validate_json(params_json))

    def repeated(row: Params, count: int = repeats) -> list[Result]:
        return [result(changed(row, {"detector.repeat": i}).model_dump_json()) for i in range(count)]

    parts, results = [], {}
    for name, shared in _SHARED_BY_ROWS.items():
        study, start = STUDIES[name], changed(params, shared)
        rows = progress(study.rows(start).items(), f"Study {name}")
        count = 1 if name == "examples" else repeats  # it has twenty rows
        results[name] = {row: repeated(changed(start, values), count) for row, values in rows}
        parts.append(study.tables(results[name], start))
    further = {
        title: repeated(changed(params, _FIRST_PAPER | values)) for title, values in _FURTHER_ROWS.items()
    }
    results["classifiers"] |= {(title, False): runs for title, runs in further.items()}
    novel = [entry.name for entry in inputs.vocabulary if entry.group == "novel"]
    losses = inputs.vision_losses["held_out_loss"]
    note = f"The aggregator's held-out loss starts at {losses[0]:.3f}, and its lowest is {min(losses):.3f}.\n"
    return "\n".join(
        [*parts, claims_report(results["classifiers"], results["examples"], results["synonyms"], novel), note]
    )


def main(
    descriptions: Annotated[Path, typer.Argument(help="MM-OVOD's GPT-3 descriptions of LVIS's classes.")],
    synonyms: Annotated[Path, typer.Argument(help="NeuralBabyTalk's synonyms of COCO's classes.")],
    root: Annotated[Path, typer.Option(help="coco-mini. By default it is downloaded.")] = Path(
        "inputs/dataset"
    ),
    repeats: Annotated[int, typer.Option(min=1, help="Trainings a row, each with other examples.")] = 2,
) -> None:
    params = settings(root, descriptions, synonyms)
    write_text(Path("reports/findings.md"), text := report(gather(params), params, repeats))
    print(text)


if __name__ == "__main__":
    exit_on_error(lambda: typer.run(main))
