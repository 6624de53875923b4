/* Asks what a cache folder holds, before any samples are attached. */
#include "cache/samples/manifest.h"

bool samples_are_stored(const struct store *store, struct digest recipe, struct digest contents)
{
    struct names names = folder_list(store, "", NAME_FOLDER);
    bool found = false;
    for (size_t i = 0; i < names.count && !found; i++) {
        const char *name = names.entries[i]->d_name;
        struct manifest manifest;
        if (!digest_equal(digest_from_hex(name), recipe) || !manifest_read(&manifest, store, name))
            continue;
        for (size_t shard = 0; shard < manifest.count; shard++)
            found |= digest_equal(manifest.shards[shard].contents, contents);
        manifest_free(&manifest);
    }
    names_free(&names);
    return found;
}
