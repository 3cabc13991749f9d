// Keeps one virtual GPU's waiting copy from blocking the copies of the others.
#pragma once

// Installs the HSA hooks. They see real agents.
void copy_order_start(void);

// Adds 1 or -1 to the number of ranks that need it.
void copy_order_hold(int change);
