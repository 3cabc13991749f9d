// Changes where a loaded object's calls to other libraries go.
#pragma once

// The new target of the import `name`, or NULL to leave it. `object` is an address within the importer.
typedef void *import_chooser(const char *name, const void *object);

// Redirects the imports of the object that holds `address`, or with NULL of every object. It takes the loader's lock.
void redirect_imports(const void *address, import_chooser *choose);

// The same for every object, and also for its calls of the functions that it exports itself.
void redirect_all_calls(import_chooser *choose);
