"""A copy of the project in its own Git repository, driven as a user drives it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Project:
    def __init__(self, folder):
        self.root, self.cache = folder / "project", folder / "cache"
        for name in ("vocal", "stages", "profiles"):
            shutil.copytree(ROOT / name, self.root / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
            (self.root / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, self.root / name)
        (self.root / "inputs/dataset").mkdir(parents=True)
        for name, text in (("dataset/README.md", ""), ("synonyms.txt", ""), ("descriptions.json", "{}")):
            (self.root / "inputs" / name).write_text(text)
        self.environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "VOCAL_"))
        } | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "VOCAL_CACHE": str(self.cache),
            "DVC_SITE_CACHE_DIR": str(folder / "dvc"),
            **{f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
        }
        self.run("git", "init")

    def start(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, cwd=self.root, env=self.environment, start_new_session=True, **output
        )

    def run(self, *command, succeeds=True):
        with self.start(*command) as process:
            output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def configure(self, profile, values):
        settings = [part for key, value in values.items() for part in ("-S", f"{key}={json.dumps(value)}")]
        self.run("vocal", "profile", profile, *settings)
        self.commit()

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--allow-empty", "--message", "State")

    @property
    def metrics(self):
        return json.loads((self.root / "reports/metrics.json").read_text())


def stages_run(output):
    return re.findall(r"Running stage '(\w+)'", output)
