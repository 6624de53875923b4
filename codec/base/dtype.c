#include "codec/base/dtype.h"

static const char *const names[DTYPE_COUNT] = {"bool",     "uint8",   "int8",   "uint16", "int16",
                                               "uint32",   "int32",   "uint64", "int64",  "float16",
                                               "bfloat16", "float32", "float64"};
static const char *const codes[DTYPE_COUNT] = {"BOOL", "U8",  "I8",  "U16",  "I16", "U32", "I32",
                                               "U64",  "I64", "F16", "BF16", "F32", "F64"};

static bool find(const char *const *table, const char *word, feedfs_dtype *dtype)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(table[i], word) == 0) {
            *dtype = (feedfs_dtype)i;
            return true;
        }
    }
    return false;
}

const char *dtype_name(feedfs_dtype dtype)
{
    return names[dtype];
}

bool dtype_from_name(const char *name, feedfs_dtype *dtype)
{
    return find(names, name, dtype);
}

const char *dtype_code(feedfs_dtype dtype)
{
    return codes[dtype];
}

bool dtype_from_code(const char *code, feedfs_dtype *dtype)
{
    return find(codes, code, dtype);
}
