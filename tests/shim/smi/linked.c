// A library that links amdsmi, or with -DRSMI rocm-smi. It fills in the bus id of each GPU, and returns their number.
#include <stdint.h>

#ifdef RSMI
#include <rocm_smi/rocm_smi.h>

int list(uint64_t ids[16]) {
    uint32_t count;
    if (rsmi_init(0) || rsmi_num_monitor_devices(&count))
        return -1;
    for (uint32_t index = 0; index < count; index++)
        if (rsmi_dev_pci_id_get(index, &ids[index]))
            return -1;
    return (int)count;
}
#else
#include <amd_smi/amdsmi.h>

int list(uint64_t ids[16]) {
    uint32_t count = 16, one = 1;
    amdsmi_socket_handle sockets[16];
    amdsmi_processor_handle gpu;
    if (amdsmi_init(AMDSMI_INIT_AMD_GPUS) || amdsmi_get_socket_handles(&count, sockets))
        return -1;
    for (uint32_t index = 0; index < count; index++)
        if (amdsmi_get_processor_handles(sockets[index], &one, &gpu) || amdsmi_get_gpu_bdf_id(gpu, &ids[index]))
            return -1;
    return (int)count;
}
#endif
