// The lifetime of device memory, and the list of simulated GPUs.
#include "sim/driver/storage.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/driver/kfd_abi.h"

static struct storage *one_page(uint8_t first_byte) {
    struct storage *storage;
    cr_assert_eq(storage_create(&machine()->devices[0], PAGE_BYTES, KFD_MEMORY_VRAM, NULL, &storage), 0);
    storage->host[0] = first_byte;
    return storage;
}

static bool is_mapped(void *page) { return msync(page, PAGE_BYTES, MS_ASYNC) == 0; }

Test(storage, stays_mapped_for_the_dispatches_that_were_running_at_its_release) {
    struct storage_ticket earlier, later;
    struct storage *storage = one_page(1);
    uint8_t *host = storage->host;
    storage_take_ticket(&earlier);
    storage_release(storage);
    storage_take_ticket(&later);
    cr_assert(is_mapped(host));
    storage_return_ticket(&earlier);
    cr_assert_not(is_mapped(host));
}

Test(storage, dma_buf_keeps_the_bytes_alive) {
    struct storage *storage = one_page(42);
    int descriptor = storage_export_descriptor(storage);
    storage_release(storage);
    cr_assert_eq(storage_import_descriptor(descriptor, &storage), 0);
    cr_assert_eq(storage->host[0], 42);
}

Test(storage, stale_handle_and_foreign_descriptor_are_refused) {
    struct storage *storage = one_page(1);
    uint32_t handle[4];
    cr_assert_eq(storage_export_handle(storage, handle), 0);
    storage_release(storage);
    cr_assert_eq(storage_import_handle(handle, &storage), -EINVAL);
    cr_assert_eq(storage_import_descriptor(memfd_create("other", 0), &storage), -EINVAL);
}

Test(machine, list_is_taken_as_typed) {
    struct machine parsed;
    cr_assert(machine_parse(" 'GFX950, gfx1151' ", 0, &parsed));
    cr_assert_eq(parsed.count, 2);
    cr_assert_eq(parsed.devices[0].gpu.lds_bytes, 160 << 10);
    cr_assert(parsed.devices[1].gpu.integrated);
}

Test(machine, bad_list_gives_no_gpu, .init = cr_redirect_stderr) {
    struct machine parsed;
    cr_assert_not(machine_parse("gfx1100,gfx110", 0, &parsed));
    cr_assert_eq(parsed.count, 0);
    cr_assert_not(machine_parse(",", 0, &parsed));
}
