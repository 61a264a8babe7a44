"""Running a study and writing its report."""

from pathlib import Path
from typing import Any

from vocal.project.params_file import load_params
from vocal.project.studies.experiments import Experiments
from vocal.project.studies.plans import STUDIES
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.outputs import output_folder


def run_study(name: str, repeats: int | None, queue: bool) -> None:
    """Run, or only queue, the experiments that have not finished. Once all have, write the tables."""
    if name not in STUDIES:
        raise VocalError(f"no study is named {name!r}; there are {', '.join(STUDIES)}")
    study, params = STUDIES[name], load_params()
    experiments, first = Experiments(params), params.seed if study.varies == "seed" else 0
    runs: dict[object, dict[str, dict[str, Any]]] = {}  # by row, then by the experiment's name
    for row, values in study.rows(params).items():
        label = "-".join({True: "imagenet", False: "boxes"}.get(part, part) for part in row).replace("+", "-")
        settings = [values | {study.varies: first + repeat} for repeat in range(repeats or study.repeats)]
        runs[row] = {experiments.name(f"{label}-{i}", each): each for i, each in enumerate(settings)}
    planned = {experiment: values for listed in runs.values() for experiment, values in listed.items()}
    results = {experiment: result for experiment in planned if (result := experiments.result(experiment))}

    writers = {f"study-{name}.md": study.tables} | ({f"study-{name}.svg": study.plot} if study.plot else {})

    def content(file: str) -> str:
        return writers[file]({row: [results[one] for one in listed] for row, listed in runs.items()}, params)

    folder, finished = Path("reports"), len(results) == len(planned)
    with output_folder(folder, f"study-{name}") as out:
        for file in writers:
            if (
                finished
                and (folder / file).is_file()
                and (folder / file).read_bytes() == content(file).encode()
            ):
                out.adopt(file)  # from Git, without its record
        out.claim(writers)
        waiting = experiments.waiting()
        for experiment, values in planned.items():
            if not experiments.result(experiment) and experiment not in waiting:
                experiments.start(experiment, values, queue)
            if result := experiments.result(experiment):
                results[experiment] = result
        if queued := len(planned) - len(results):
            advice = "Run `dvc queue start`; when they end, run this again."
            print(f"{queued} experiments are in the queue. {advice}")
            return
        main = next(iter(writers))
        out.begin(digest(text := content(main)))
        for file in writers:
            out.write(file, content(file).encode())
        print(f"{text}\nWritten to {folder / main}\n{out.finish()}".rstrip())
