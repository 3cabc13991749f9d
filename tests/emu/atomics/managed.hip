// A whole program whose only fine-grained memory is a managed variable.
#include <hip/hip_runtime.h>

#include <cstdio>

#include "managed_module.hip"

int main() {
    raise_highest<<<4, 100>>>();
    if (hipDeviceSynchronize() != hipSuccess)
        return 1;
    std::printf("%g\n", highest);
}
