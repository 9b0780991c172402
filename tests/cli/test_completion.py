import os
import shlex
import shutil
import subprocess
import sysconfig
from importlib.metadata import version

import pytest

#: What Bash does at a tab, with the script that the command gives for it.
TAB = """
eval "$(slatecast --show-completion)"
read -r -a registered < <(complete -p slatecast)
COMP_WORDS=(slatecast {words})
COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
"${{registered[-2]}}" slatecast
echo "${{COMPREPLY[@]}}"
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs Bash")
@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["ev"], ["evaluate"]),
        (["study", "pl"], ["playlists"]),
        (["evaluate", "log.csv", "--policy", "v2", "--prop"], ["--propensities", "--propensity"]),
        # With nothing offered, Bash goes on to the names of files.
        (["evaluate", "lo"], []),
    ],
)
def test_bash_completes_commands_and_flags(words, offered):
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    command = ["bash", "-ec", TAB.format(words=shlex.join(words))]
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert (run.stdout.split(), run.stderr) == (offered, "")


def test_the_version_is_that_of_the_installed_package(cli):
    assert cli("--version").out == f"slatecast {version('slatecast')}\n"
