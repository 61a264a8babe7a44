"""Running a study and writing its report."""

from pathlib import Path

from vocal.project.params_file import load_params
from vocal.project.studies.experiments import Experiments, Result
from vocal.project.studies.plans import STUDIES
from vocal.support.errors import VocalError
from vocal.support.files import write_text


def run_study(name: str, repeats: int | None, queue: bool) -> None:
    """Run, or only queue, the experiments that have not finished. Once all have, write the tables."""
    if name not in STUDIES:
        raise VocalError(f"no study is named {name!r}; there are {', '.join(STUDIES)}")
    study, params = STUDIES[name], load_params()
    experiments = Experiments(params)
    waiting, queued = experiments.waiting(), 0
    results: dict[object, list[Result]] = {}
    for row, values in study.rows(params).items():
        label = "-".join({True: "imagenet", False: "boxes"}.get(part, part) for part in row)
        results[row] = []
        for repeat in range(repeats or study.repeats):
            repeated = values | {"detector.repeat": repeat}
            experiment = experiments.name(f"{label.replace('+', '-')}-{repeat}", repeated)
            if not experiments.result(experiment) and experiment not in waiting:
                experiments.start(experiment, repeated, queue)
            if result := experiments.result(experiment):
                results[row].append(result)
            else:
                queued += 1
    if queued:
        print(f"{queued} experiments are in the queue. Run `dvc queue start`; when they end, run this again.")
        return
    path, text = Path(f"reports/study-{name}.md"), study.tables(results, params)
    write_text(path, text)
    print(f"{text}\nWritten to {path}")
