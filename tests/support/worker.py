"""The child process of `Gpu.call`: runs the functions that it is sent until its pipe closes."""

import importlib
import pickle
import sys
import traceback

from tests.support import hip, probe, runtimes


def forget_earlier_calls():
    if hip.library.cache_info().currsize:
        hip.status("hipSetDevice", 0)
        hip.status("hipGetLastError")


def check_runtime():
    if (runtime := runtimes.chosen()) and (foreign := runtime.foreign(probe.loaded())):
        raise runtimes.BadSetting(f"the test loaded {', '.join(foreign)}, which is not from {runtime.folder}")


def serve(requests, replies):
    while requests.peek(1):
        module, name, arguments, keywords = pickle.load(requests)
        forget_earlier_calls()
        try:
            reply = True, getattr(importlib.import_module(module), name)(*arguments, **keywords)
            check_runtime()
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = False, error
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    with open(int(sys.argv[1]), "rb") as requests, open(int(sys.argv[2]), "wb") as replies:
        serve(requests, replies)
