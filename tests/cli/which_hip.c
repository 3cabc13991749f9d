// Launches the `mirror` kernel in argv[1] with 96K of LDS. Prints the HIP that it used, and the first result.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <link.h>
#include <stdio.h>

const char *own_library(void) __attribute__((weak));

int main(int count, char **arguments) {
    hipModule_t module;
    hipFunction_t function;
    unsigned *out, first = 0, lds = 96 * 1024, words = lds / 4, seed = 5;
    void *parameters[] = {(void *)&out, &words, &seed};
    if (count != 2 || hipModuleLoad(&module, arguments[1]) || hipModuleGetFunction(&function, module, "mirror") ||
        hipMalloc((void **)&out, 4096) ||
        hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, lds, NULL, parameters, NULL) ||
        hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost))
        return 1;
    struct link_map *hip;
    dlinfo(dlopen("libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, (void *)&hip);
    printf("%s\n%u\n%s\n", hip->l_name, first, own_library ? own_library() : "");
    return 0;
}
