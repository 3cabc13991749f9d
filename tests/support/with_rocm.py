"""What scripts/with-rocm runs: a command, and all that it starts, on the tests' oldest runtime."""

import os
import sys

from tests.support import runtimes


def main(command):
    runtime = runtimes.started(runtimes.get(runtimes.OLDEST))
    environment = {**os.environ, **runtime.environment(), "HIP_LIBRARY": runtime.hip, "TRITON_LIBHIP_PATH": runtime.hip}
    command = [*runtime.prefix(), "/usr/bin/env", *command]
    os.execve(command[0], command, environment)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except runtimes.BadSetting as error:
        sys.exit(str(error))
