// The content of the simulated /sys and /dev files: KFD's topology, and the PCI and DRM entries that RCCL and ROCm SMI
// read. Node 0 is the CPU; node N + 1 is GPU N. All GPUs hang on one PCIe root and can reach each other's memory.
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "sim/driver/machine.h"
#include "sim/driver/sysfs.h"
#include "sim/settings.h"

#define TOPOLOGY "sys/devices/virtual/kfd/kfd/topology"
#define NODE TOPOLOGY "/nodes/%u"
#define FIRST_SIMD_ID 0x80001000U
#define UNIQUE_ID_BASE UINT64_C(0x51b0c51b00000000)

enum { HEAP_SYSTEM = 0, HEAP_DEVICE_PUBLIC = 1 };
// ROCr 7 cannot shut down and start again without the debug bit.
enum {
    CAPABILITY_AQL_DOORBELL = 2 << 12,
    CAPABILITY_SVM = 1 << 27,
    CAPABILITY_DEBUG_FIRMWARE = 1 << 29,
    CAPABILITY_SRAM_ECC = 1 << 26
};
enum { CACHE_OF_GPU_DATA = 9 };

// An entry is begin(), then its content, then end().
__attribute__((format(printf, 3, 4))) static void begin(struct text *listing, char kind, const char *path, ...) {
    va_list arguments;
    va_start(arguments, path);
    text_append(listing, &kind, 1);
    text_vprintf(listing, path, arguments);
    text_append(listing, "", 1);
    va_end(arguments);
}

__attribute__((format(printf, 2, 3))) static void end(struct text *listing, const char *content, ...) {
    va_list arguments;
    va_start(arguments, content);
    text_vprintf(listing, content, arguments);
    text_append(listing, "", 1);
    va_end(arguments);
}

#define PATH(...) __VA_ARGS__
#define ADD_FILE(path, ...) (begin(listing, SYSFS_FILE, path), end(listing, __VA_ARGS__))
#define ADD_LINK(path, ...) (begin(listing, SYSFS_LINK, path), end(listing, __VA_ARGS__))

struct property {
    const char *name;
    uint64_t value;
};

static void end_with_properties(struct text *listing, const struct property *properties) {
    for (; properties->name; properties++)
        text_printf(listing, "%s %" PRIu64 "\n", properties->name, properties->value);
    text_append(listing, "", 1);
}

#define ADD_PROPERTIES(path, ...)                                                                                      \
    (begin(listing, SYSFS_FILE, path), end_with_properties(listing, (const struct property[]){__VA_ARGS__, {0}}))

enum { LINK_ENABLED = 1, LINK_WITHOUT_ATOMICS = 4 | 8 };

static void add_link(struct text *listing, const char *folder, unsigned index, unsigned from, unsigned to) {
    unsigned flags = LINK_ENABLED | (sim_settings()->pcie_atomics ? 0 : LINK_WITHOUT_ATOMICS);
    ADD_PROPERTIES(PATH(NODE "/%s/%u/properties", from, folder, index), {"type", 2}, {"version_major", 0},
                   {"version_minor", 0}, {"node_from", from}, {"node_to", to}, {"weight", from && to ? 40 : 20},
                   {"min_latency", 0}, {"max_latency", 0}, {"min_bandwidth", 312}, {"max_bandwidth", 32000},
                   {"recommended_transfer_size", 0}, {"flags", flags});
}

static void add_memory(struct text *listing, unsigned node, unsigned heap, uint64_t bytes) {
    ADD_PROPERTIES(PATH(NODE "/mem_banks/0/properties", node), {"heap_type", heap}, {"size_in_bytes", bytes},
                   {"flags", 0}, {"width", 384}, {"mem_clk_max", 1249});
}

static void add_cpu_node(struct text *listing) {
    ADD_FILE(PATH(NODE "/gpu_id", 0), "0\n");
    ADD_FILE(PATH(NODE "/name", 0), "\n");
    ADD_PROPERTIES(PATH(NODE "/properties", 0), {"cpu_cores_count", sysconf(_SC_NPROCESSORS_ONLN)}, {"simd_count", 0},
                   {"mem_banks_count", 1}, {"caches_count", 0}, {"io_links_count", machine()->count},
                   {"p2p_links_count", 0}, {"cpu_core_id_base", 0}, {"simd_id_base", 0}, {"gfx_target_version", 0},
                   {"vendor_id", 0}, {"device_id", 0}, {"location_id", 0}, {"domain", 0}, {"drm_render_minor", 0},
                   {"hive_id", 0}, {"max_engine_clk_ccompute", 3000});
    add_memory(listing, 0, HEAP_SYSTEM, (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    for (unsigned i = 0; i < machine()->count; i++)
        add_link(listing, "io_links", i, 0, i + 1);
}

// A gfx9 chip's firmware is too old for asynchronous scratch reclaim, which the queues do not implement.
static unsigned firmware_version(const struct isa_target *chip) {
    return !isa_is_cdna(chip) ? 550 : chip->generation == ISA_GFX950 ? 20 : 150;
}

// The two SDMA engines refuse their queues, so ROCr copies with kernels.
static void add_gpu_properties(struct text *listing, const struct device *device) {
    const struct isa_target *chip = device->chip;
    const struct gpu *gpu = &device->gpu;
    bool cdna = isa_is_cdna(chip);
    unsigned version = chip->major * 10000 + chip->minor * 100 + chip->stepping;
    unsigned arrays_per_engine = cdna || gpu->compute_units <= 8 ? 1 : 2;
    unsigned arrays = device->shader_engines * arrays_per_engine;
    ADD_PROPERTIES(
        PATH(NODE "/properties", gpu->index + 1), {"cpu_cores_count", 0},
        {"simd_count", gpu->compute_units * gpu->simds_per_compute_unit}, {"mem_banks_count", 1}, {"caches_count", 2},
        {"io_links_count", 1}, {"p2p_links_count", machine()->count - 1}, {"cpu_core_id_base", 0},
        {"simd_id_base", FIRST_SIMD_ID}, {"max_waves_per_simd", gpu->waves_per_simd},
        {"lds_size_in_kb", gpu->lds_bytes / 1024}, {"gds_size_in_kb", 0}, {"num_gws", 64},
        {"wave_front_size", cdna ? 64 : 32}, {"array_count", arrays}, {"simd_arrays_per_engine", arrays_per_engine},
        {"cu_per_simd_array", (gpu->compute_units + arrays - 1) / arrays}, {"simd_per_cu", gpu->simds_per_compute_unit},
        {"max_slots_scratch_cu", 32}, {"gfx_target_version", version}, {"vendor_id", 0x1002},
        {"device_id", chip->product.pci_id}, {"location_id", device->bus << 8}, {"domain", PCI_DOMAIN},
        {"drm_render_minor", FIRST_RENDER_MINOR + gpu->index}, {"hive_id", 0}, {"num_sdma_engines", 2},
        {"num_sdma_xgmi_engines", 0}, {"num_sdma_queues_per_engine", 6}, {"num_cp_queues", 8},
        {"max_engine_clk_fcompute", 2400}, {"local_mem_size", 0}, {"fw_version", firmware_version(chip)},
        {"capability",
         CAPABILITY_AQL_DOORBELL | CAPABILITY_SVM | CAPABILITY_DEBUG_FIRMWARE | (cdna ? CAPABILITY_SRAM_ECC : 0)},
        {"debug_prop", 0}, {"sdma_fw_version", 20}, {"unique_id", UNIQUE_ID_BASE + device->id}, {"num_xcc", gpu->dies},
        {"max_engine_clk_ccompute", 3000});
}

static void add_gpu_node(struct text *listing, const struct device *device) {
    unsigned node = device->gpu.index + 1;
    ADD_FILE(PATH(NODE "/gpu_id", node), "%u\n", device->id);
    ADD_FILE(PATH(NODE "/name", node), "ip discovery\n");
    add_gpu_properties(listing, device);
    add_memory(listing, node, HEAP_DEVICE_PUBLIC, sim_settings()->memory_bytes);
    for (unsigned level = 1; level <= 2; level++)
        ADD_FILE(PATH(NODE "/caches/%u/properties", node, level - 1),
                 "processor_id_low %u\nlevel %u\nsize %u\ncache_line_size 128\ntype %u\nsibling_map 1,0\n",
                 FIRST_SIMD_ID, level, level == 1 ? 32 : 4096, CACHE_OF_GPU_DATA);
    add_link(listing, "io_links", 0, node, 0);
    for (unsigned peer = 1, index = 0; peer <= machine()->count; peer++)
        if (peer != node)
            add_link(listing, "p2p_links", index++, node, peer);
}

static void add_pci_function(struct text *listing, const char *folder, unsigned class, unsigned vendor, unsigned id) {
    ADD_FILE(PATH("sys/%s/class", folder), "0x%06x\n", class);
    ADD_FILE(PATH("sys/%s/vendor", folder), "0x%04x\n", vendor);
    ADD_FILE(PATH("sys/%s/device", folder), "0x%04x\n", id);
    ADD_FILE(PATH("sys/%s/subsystem_vendor", folder), "0x%04x\n", vendor);
    ADD_FILE(PATH("sys/%s/subsystem_device", folder), "0x%04x\n", id);
    ADD_FILE(PATH("sys/%s/max_link_speed", folder), "16.0 GT/s PCIe\n");
    ADD_FILE(PATH("sys/%s/max_link_width", folder), "16\n");
    ADD_FILE(PATH("sys/%s/numa_node", folder), "0\n");
}

static void add_drm_node(struct text *listing, const char *folder, const char *kind, unsigned minor) {
    ADD_LINK(PATH("sys/%s/drm/%s%u/device", folder, kind, minor), "../..");
    ADD_LINK(PATH("sys/class/drm/%s%u", kind, minor), "../../%s/drm/%s%u", folder, kind, minor);
    ADD_FILE(PATH("dev/dri/%s%u", kind, minor), "%s", "");
}

static void add_pci_device(struct text *listing, const struct device *device) {
    char bus[16], port[64], folder[96];
    snprintf(bus, sizeof bus, "%04x:%02x", PCI_DOMAIN, device->bus);
    snprintf(port, sizeof port, "devices/pci%04x:00/%04x:00:%02x.0", PCI_DOMAIN, PCI_DOMAIN, device->bus);
    snprintf(folder, sizeof folder, "%s/%s:00.0", port, bus);
    add_pci_function(listing, port, 0x060400, 0x1022, 0x1483);
    add_pci_function(listing, folder, 0x030000, 0x1002, device->chip->product.pci_id);
    ADD_FILE(PATH("sys/%s/unique_id", folder), "%016" PRIx64 "\n", UNIQUE_ID_BASE + device->id);
    ADD_FILE(PATH("sys/%s/product_name", folder), "%s\n", device->product);
    ADD_FILE(PATH("sys/%s/mem_info_vram_total", folder), "%" PRIu64 "\n", sim_settings()->memory_bytes);
    // RCCL refuses to start on CDNA 3 and 4 with a version below 177 here, unless HSA_NO_SCRATCH_RECLAIM is set.
    ADD_FILE(PATH("sys/%s/fw_version/mec_fw_version", folder), "0x%08x\n", 550);
    ADD_LINK(PATH("sys/%s/pci_bus/%s/device", port, bus), "../..");
    ADD_LINK(PATH("sys/class/pci_bus/%s", bus), "../../%s/pci_bus/%s", port, bus);
    ADD_LINK(PATH("sys/bus/pci/devices/%s:00.0", bus), "../../../%s", folder);
    add_drm_node(listing, folder, "card", device->gpu.index);
    add_drm_node(listing, folder, "renderD", FIRST_RENDER_MINOR + device->gpu.index);
}

void topology_describe(struct text *listing) {
    ADD_FILE(PATH("dev/kfd"), "%s", "");
    ADD_FILE(PATH("sys/module/amdgpu/initstate"), "live\n");
    ADD_LINK(PATH("sys/class/kfd/kfd"), "../../devices/virtual/kfd/kfd");
    ADD_FILE(PATH(TOPOLOGY "/generation_id"), "1\n");
    ADD_PROPERTIES(PATH(TOPOLOGY "/system_properties"), {"platform_oem", 0}, {"platform_id", 0}, {"platform_rev", 0});
    add_cpu_node(listing);
    for (unsigned i = 0; i < machine()->count; i++) {
        add_gpu_node(listing, &machine()->devices[i]);
        add_pci_device(listing, &machine()->devices[i]);
    }
}
