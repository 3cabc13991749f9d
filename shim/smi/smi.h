// amdsmi and rocm-smi show the GPUs that HIP shows. Both read the driver's files, so each call is translated:
//
//     program:   rsmi_dev_pci_id_get(3, &id)      amdsmi_reset_gpu(handle of GPU 3)
//     library:   rsmi_dev_pci_id_get(0, &id)      nothing: it is refused
//     program:   id = the invented bus id
//
// A *name* is what a library's functions take for a GPU: an index in rocm-smi, a handle in amdsmi.
#pragma once

#include "common/shim_settings.h"
#include "shim/hsa/gpu_list.h"

// Both libraries give these the same numbers.
enum { SMI_SUCCESS = 0, SMI_INVALID = 1, SMI_NOT_SUPPORTED = 2, SMI_LINK_PCIE = 1 };

// No function of either has more arguments, or one that is not an integer or a pointer.
enum { SMI_WORDS = 8 };
typedef uint64_t smi_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

struct smi_gpu {
    uint64_t name, socket; // as the program knows them; only amdsmi has sockets
    uint64_t card;         // the library's own name for the card
    unsigned card_number;  // the card's place in the library's own list
    uint64_t bus_id;       // domain << 32 | partition << 28 | bus << 8 | device << 3 | function
    uint64_t serial;       // of a virtual GPU: the digits of its UUID
    int hip_index;         // -1 for a card that HIP cannot use
    unsigned shares;       // how many parts its card's memory is split into
    bool is_virtual;
};

// What one copy of a library is to show. It never changes; a later init may replace it. It outlasts a shut-down,
// so a list of GPUs is given only if the library gives its own.
struct smi_view {
    bool hides_cards; // ROCSHIM_GPUS_FROM=visible has chosen among them
    unsigned count;
    struct smi_gpu gpus[MOST_CHIPS + MOST_GPUS];
    unsigned socket_count;
    uint64_t sockets[2 * MOST_CHIPS + MOST_GPUS];
};

// A process may have several copies of each, as when PyTorch links one and Python's package brings another.
struct smi_library {
    const struct smi_api *api;
    void *handle;
    const struct smi_view *_Atomic view; // NULL while no GPU is added: every call then passes unchanged
    atomic_uint calls;                   // under way; each is counted before it reads `view`
    struct smi_library *next;
};

struct smi_call {
    struct smi_library *library;
    const struct smi_view *view;
    const char *name;
    smi_function *function;
    uint64_t words[SMI_WORDS];        // with the library's own names for GPUs
    const struct smi_gpu *gpu, *peer; // the first and second that it was given; NULL for none of the view's
};

// The first row whose pattern matches a function's name serves it.
enum { NO_GPU = 0, FIRST = 1, SECOND = 2, PAIR = FIRST | SECOND };
struct smi_row {
    const char *patterns; // for fnmatch, with alternatives as in @(a|b)
    unsigned gpu_words;   // which arguments are GPUs
    uint64_t (*serve)(struct smi_call *call);
};

struct smi_api {
    const char *init;
    const struct smi_row *rows; // the last matches every name

    // Fills in the library's own GPUs and sockets. False if it is not running, or has more than MOST_CHIPS.
    bool (*list_cards)(const struct smi_library *library, struct smi_view *own);

    // Gives the view's GPUs their names, and lists its sockets.
    void (*name_gpus)(struct smi_view *view, const struct smi_view *own);

    // What the library gets for a name that is not in the view.
    uint64_t (*other_name)(uint64_t word);
    uint64_t name_mask; // the bits of an argument that hold a name
};
extern const struct smi_api amdsmi_api, rsmi_api;

// ---- view.c

// Brings the library's view up to date, without starting ROCr or fixing the settings. Only for a counted call that has
// just started the library, since no other keeps it from being shut down meanwhile.
void smi_survey(struct smi_library *library);

// ---- calls.c

uint64_t smi_translate_and_serve(struct smi_call *call, const struct smi_row *row);
const struct smi_gpu *smi_gpu_named(const struct smi_view *view, uint64_t name);

// One of the library's own functions, for up to three arguments. SMI_NOT_SUPPORTED if it lacks it.
uint32_t smi_ask(const struct smi_library *library, const char *name, uint64_t first, uint64_t second, uint64_t third);

// Both pass the call on. The second is true if it succeeded for a virtual GPU, whose answer is then to be mended.
uint64_t smi_forward(struct smi_call *call);
bool smi_forward_for_virtual(struct smi_call *call, uint32_t *status);

// Whether the call is about two GPUs on one card, which the library takes for one.
bool smi_shares_card(const struct smi_call *call);

// What the two libraries have in common, for their rows.
uint64_t smi_change(struct smi_call *call);
uint64_t smi_subscribe(struct smi_call *call);
uint64_t smi_get_bus_id(struct smi_call *call);
uint64_t smi_get_memory_total(struct smi_call *call);
uint64_t smi_get_memory_used(struct smi_call *call);
uint64_t smi_get_link_type(struct smi_call *call);
uint64_t smi_get_link_weight(struct smi_call *call);
uint64_t smi_get_link_bandwidth(struct smi_call *call);
uint64_t smi_get_process_gpus(struct smi_call *call);
