"""With no rules of the user's, the plugin touches nothing in a suite that never uses ROCm."""

import pytest

from tests.python.pytest_plugin import suite
from tests.support import paths
from tests.support.rig import Gpu

# Each is mocked from one test's set-up until the next one's, so also while the plugin reports on it.
MOCKING = """
import os, sys
from unittest import mock
import pytest

NAMES = '''pathlib.Path.glob pathlib.Path.read_text os.listdir os.scandir os.access os.getpid os.unlink builtins.open
    io.open json.loads ctypes.CDLL ctypes.c_uint64 collections.Counter tempfile.mkdtemp shutil.rmtree'''.split()

@pytest.fixture(scope="module", params=NAMES)
def mocked(request):
    with mock.patch(request.param, side_effect=PermissionError("mocked")) as replacement:
        yield replacement

def test_first(mocked): pass
def test_second(mocked): mocked.assert_not_called()

def test_nothing_is_left_about():
    assert not os.listdir(os.environ["TMPDIR"])
    assert not [each for each in sys.meta_path if "pytest.importing" in type(each).__module__]
    assert "rocshim" not in type(__loader__).__module__
"""


@pytest.mark.parametrize("has_gpu", [False, True])
def test_mocks_see_nothing_of_the_plugin(has_gpu, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    preload = {} if has_gpu else {"LD_PRELOAD": paths.SHIM}
    run = suite.run(tmp_path, {"test_mocks.py": MOCKING}, gpu=Gpu(TMPDIR=temporary, **preload))
    assert (len(run.named("passed")), run.status, run.log) == (31, 0, ""), run.output
    assert "rocshim" not in run.output


def test_no_temporary_folder_is_needed(tmp_path):
    conftest = "import tempfile\ntempfile.tempdir = '/missing'\n"
    source = "import os\ndef test_elsewhere(): os.environ.clear(); os.chdir('/')\ndef test_next(): pass\n"
    run = suite.run(tmp_path, {"test_plain.py": source}, "", "-s", conftest=conftest, TMPDIR="/missing")
    assert (len(run.named("passed")), run.status, run.log) == (2, 0, "")
