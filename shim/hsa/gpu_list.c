#include "shim/hsa/gpu_list.h"

struct gpu gpus[MOST_CHIPS];
unsigned gpu_count;
