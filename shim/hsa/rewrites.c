// Keeps the families of loaded objects, and their rewrites. The lock guards the lists, and is never held while
// rewriting.
#include "shim/hsa/rewrites.h"

#include <pthread.h>
#include <stdlib.h>

#include "shim/ledger.h"

enum { KEPT_PER_KERNEL = 32 };

struct family {
    struct code_object *members; // never empty; linked by `next_alike`
    struct rewrite *rewrites;    // the latest first
    struct family *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_finished = PTHREAD_COND_INITIALIZER;
static struct family *families;

static struct family *family_of(struct code_object *object) {
    if (object->family)
        return object->family;
    struct family *family = families;
    while (family &&
           !(family->members->size == object->size && emu_objects_are_alike(family->members->parsed, object->parsed)))
        family = family->next;
    if (!family) {
        if (!(family = calloc(1, sizeof *family)))
            return NULL;
        family->next = families;
        families = family;
    }
    object->next_alike = family->members;
    family->members = object;
    return object->family = family;
}

static void drop(struct rewrite **link) {
    struct rewrite *rewrite = *link;
    *link = rewrite->next;
    emu_result_free(&rewrite->result);
    free(rewrite);
}

static void drop_surplus(struct family *family, uint64_t descriptor) {
    unsigned count = 0;
    for (struct rewrite **link = &family->rewrites; *link;)
        if ((*link)->descriptor == descriptor && ++count > KEPT_PER_KERNEL && !(*link)->holders)
            drop(link);
        else
            link = &(*link)->next;
}

static struct rewrite *find(struct family *family, uint64_t descriptor, const struct emu_recipe *recipe) {
    struct rewrite **link = &family->rewrites, *rewrite;
    while ((rewrite = *link) && !(rewrite->descriptor == descriptor && emu_recipes_are_equal(&rewrite->recipe, recipe)))
        link = &rewrite->next;
    if (!rewrite)
        return NULL;
    *link = rewrite->next;
    rewrite->next = family->rewrites;
    rewrite->holders++;
    return family->rewrites = rewrite;
}

static struct rewrite *add(struct family *family, struct kernel *kernel, const struct emu_recipe *recipe,
                           const struct emu_modules *others) {
    struct rewrite *rewrite = malloc(sizeof *rewrite);
    if (!rewrite)
        return NULL;
    *rewrite = (struct rewrite){kernel->metadata->descriptor, *recipe, .holders = 1, .family = family,
                                .next = family->rewrites};
    family->rewrites = rewrite;
    drop_surplus(family, rewrite->descriptor);
    pthread_mutex_unlock(&lock);
    const struct emu_object *object = kernel->object->parsed;
    rewrite->refused =
        !(others ? emu_rewrite_with(object, kernel->metadata, recipe, others, &rewrite->result, &rewrite->refusal)
                 : emu_rewrite(object, kernel->metadata, recipe, NULL, &rewrite->result, &rewrite->refusal));
    counter_add(COUNTER_REWRITTEN_KERNELS, !rewrite->refused);
    pthread_mutex_lock(&lock);
    rewrite->finished = true;
    pthread_cond_broadcast(&some_finished);
    return rewrite;
}

struct rewrite *rewrite_for(struct kernel *kernel, const struct emu_recipe *recipe, const struct emu_modules *others) {
    pthread_mutex_lock(&lock);
    struct family *family = family_of(kernel->object);
    struct rewrite *rewrite = family ? find(family, kernel->metadata->descriptor, recipe) : NULL;
    if (family && !rewrite)
        rewrite = add(family, kernel, recipe, others);
    while (rewrite && !rewrite->finished)
        pthread_cond_wait(&some_finished, &lock);
    pthread_mutex_unlock(&lock);
    return rewrite;
}

void rewrite_hold(struct rewrite *rewrite) { rewrite->holders++; }

void rewrite_release(struct rewrite *rewrite) {
    pthread_mutex_lock(&lock);
    if (!--rewrite->holders)
        drop_surplus(rewrite->family, rewrite->descriptor);
    pthread_mutex_unlock(&lock);
}

void rewrites_drop_if(bool (*is_outdated)(const struct emu_recipe *recipe)) {
    pthread_mutex_lock(&lock);
    for (struct family *family = families; family; family = family->next)
        for (struct rewrite **link = &family->rewrites; *link;)
            if (!(*link)->holders && is_outdated(&(*link)->recipe))
                drop(link);
            else
                link = &(*link)->next;
    pthread_mutex_unlock(&lock);
}

static void dissolve(struct family *family) {
    struct family **link = &families;
    while (*link != family)
        link = &(*link)->next;
    *link = family->next;
    while (family->rewrites)
        drop(&family->rewrites);
    free(family);
}

void rewrites_drop_object(struct code_object *object) {
    struct family *family = object->family;
    if (!family)
        return;
    pthread_mutex_lock(&lock);
    struct code_object **link = &family->members;
    while (*link != object)
        link = &(*link)->next_alike;
    *link = object->next_alike;
    if (!family->members)
        dissolve(family);
    pthread_mutex_unlock(&lock);
}
