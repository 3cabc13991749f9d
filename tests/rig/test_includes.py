"""The check that includes between folders run one way."""

import subprocess
import sys

from tests.support import paths


def check(root):
    command = [sys.executable, paths.ROOT / "scripts/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_cycle_through_three_folders_is_named(tmp_path):
    for name, text in {"a/a.h": '#include "shim/b/b.h"', "b/b.h": '#include "../c/c.h"', "c/c.h": ""}.items():
        (file := tmp_path / "shim" / name).parent.mkdir(parents=True)
        file.write_text(text)
    assert check(tmp_path).returncode == 0
    (tmp_path / "shim/c/c.c").write_text('#include "shim/a/a.h"')
    done = check(tmp_path)
    assert done.returncode == 1 and "shim/c/c.c includes shim/a/a.h" in done.stderr
