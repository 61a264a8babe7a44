import vocal
from tests.releases.running import command


def test_the_command_prints_the_packages_version(capsys):
    command("--version")
    assert capsys.readouterr().out == f"vocal {vocal.__version__}\n"
