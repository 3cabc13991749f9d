// Embeds the code objects of own_kernels.hip.
__asm__(".pushsection .rodata\n"
        ".balign 4096\n"
        ".globl own_bundle\n"
        ".hidden own_bundle\n"
        "own_bundle: .incbin \"own_kernels.bundle\"\n"
        ".popsection");
