/* The types that every layer of feedfs shares with its callers. Their numbers never change. */
#ifndef FEEDFS_TYPES_H
#define FEEDFS_TYPES_H

typedef enum feedfs_status {
    FEEDFS_OK = 0,
    FEEDFS_ERR_DATA = 1,    /* a bad record, shard or batch file */
    FEEDFS_ERR_SPEC = 2,    /* the spec is wrong, or does not fit the data */
    FEEDFS_ERR_USAGE = 3,   /* a wrong argument or option */
    FEEDFS_ERR_IO = 4,      /* a system call failed, or a shard changed while in use */
    FEEDFS_ERR_NOMEM = 5,   /* an allocation failed */
    FEEDFS_ERR_RANGE = 6,   /* no such view, batch or tensor */
    FEEDFS_ERR_STOPPED = 7, /* a wait timed out or was interrupted; the call may be repeated */
    FEEDFS_ERR_DEVICE = 8,  /* the GPU or its driver failed */
} feedfs_status;

/* Owned by the caller and written only on failure. Pass NULL to ignore it. */
typedef struct feedfs_error {
    feedfs_status status;
    int sys_errno;      /* 0 unless a system call failed */
    char message[1024]; /* one line of UTF-8 without control characters */
} feedfs_error;

typedef enum feedfs_dtype {
    FEEDFS_BOOL = 0,
    FEEDFS_UINT8 = 1,
    FEEDFS_INT8 = 2,
    FEEDFS_UINT16 = 3,
    FEEDFS_INT16 = 4,
    FEEDFS_UINT32 = 5,
    FEEDFS_INT32 = 6,
    FEEDFS_UINT64 = 7,
    FEEDFS_INT64 = 8,
    FEEDFS_FLOAT16 = 9,
    FEEDFS_BFLOAT16 = 10,
    FEEDFS_FLOAT32 = 11,
    FEEDFS_FLOAT64 = 12,
} feedfs_dtype;

#endif
