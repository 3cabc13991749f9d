"""Settings that make a `Gpu` run the shim of mutate.c."""

from tests.support import make, paths


def settings(tag, edit):
    shim = make.built("tests/librocshim-mutant.so")
    return {"LD_PRELOAD": f"{shim} {paths.SIM}", "MUTANT_TAG": tag, "MUTANT_EDIT": edit}
