// Names the rewritten kernels that were running when a GPU reported an error.
#pragma once

#include "shim/hsa/queues.h"

// Before HIP registers its own handler, which may end the process.
void faults_start(void);

// Changes a new queue's error callback to one that does so first. Without one, or without memory, it changes nothing.
void faults_watch(queue_callback **on_error, void **data);
void faults_unwatch(queue_callback **on_error, void **data); // changes them back
