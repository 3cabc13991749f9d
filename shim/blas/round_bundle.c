// Embeds the code objects of round_kernel.hip.
__asm__(".pushsection .rodata\n"
        ".balign 4096\n"
        ".globl round_bundle\n"
        ".hidden round_bundle\n"
        "round_bundle: .incbin \"round_kernel.bundle\"\n"
        ".popsection");
