/* The module's functions for the GPU. feedfs/_native.pyi describes them. */
#include "tools/python/native/native.h"

#include "tools/gpu/stager.h"

#define STAGER_CAPSULE "feedfs.stager"
#define STAGED_CAPSULE "feedfs.staged"
#define DLPACK_CAPSULE "dltensor"

static void close_stager(PyObject *capsule)
{
    feedfs_stager *stager = PyCapsule_GetPointer(capsule, STAGER_CAPSULE);
    WITHOUT_GIL(feedfs_stager_close(stager));
}

static PyObject *open_stager(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    int device, needs_32_bits, decodes;
    const feedfs_view *view;
    if (!PyArg_ParseTuple(args, "Oipp", &capsule, &device, &needs_32_bits, &decodes) ||
        !(view = native_view(capsule)))
        return NULL;
    feedfs_stager *stager;
    feedfs_error error;
    feedfs_status status;
    WITHOUT_GIL(status = feedfs_stager_open(&stager, view, device, &error));
    if (status == FEEDFS_OK && decodes)
        WITHOUT_GIL(status = feedfs_stager_set_decode(stager, FEEDFS_DECODE_DEVICE, &error));
    if (status != FEEDFS_OK) {
        feedfs_stager_close(stager);
        return native_raise(&error);
    }
    feedfs_stager_set_timeout(stager, NATIVE_WAKE_MS);
    if (needs_32_bits)
        stager_need_32_bits(stager);
    capsule = PyCapsule_New(stager, STAGER_CAPSULE, close_stager);
    if (!capsule)
        feedfs_stager_close(stager);
    return capsule;
}

static PyObject *stager_stats(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_stager *stager = PyCapsule_GetPointer(capsule, STAGER_CAPSULE);
    char *json;
    feedfs_error error;
    return stager ? native_json(feedfs_stager_stats(stager, &json, &error), &json, &error) : NULL;
}

static PyObject *stager_warning(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const feedfs_stager *stager = PyCapsule_GetPointer(capsule, STAGER_CAPSULE);
    return stager ? Py_BuildValue("z", feedfs_stager_warning(stager)) : NULL;
}

static PyObject *describe(const feedfs_tensor *tensor)
{
    PyObject *shape = PyTuple_New((Py_ssize_t)feedfs_tensor_ndim(tensor));
    for (size_t axis = 0; shape && axis < feedfs_tensor_ndim(tensor); axis++) {
        PyObject *size = PyLong_FromUnsignedLongLong(feedfs_tensor_shape(tensor)[axis]);
        if (!size || PyTuple_SetItem(shape, (Py_ssize_t)axis, size) != 0)
            Py_CLEAR(shape);
    }
    return Py_BuildValue("ssN", feedfs_tensor_name(tensor), feedfs_dtype_name(feedfs_tensor_dtype(tensor)),
                         shape);
}

static void release_staged(PyObject *capsule)
{
    feedfs_batch_release(PyCapsule_GetPointer(capsule, STAGED_CAPSULE));
}

static PyObject *stage(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    unsigned long long epoch, number, stride, stream;
    feedfs_stager *stager;
    if (!PyArg_ParseTuple(args, "OKKKK", &capsule, &epoch, &number, &stride, &stream) ||
        !(stager = PyCapsule_GetPointer(capsule, STAGER_CAPSULE)))
        return NULL;
    feedfs_stager_set_stride(stager, stride);
    feedfs_batch *batch;
    feedfs_error error;
    feedfs_status status;
    UNTIL_DONE(status, feedfs_stager_take(stager, epoch, number, (void *)(uintptr_t)stream, &batch, &error));
    if (status != FEEDFS_OK)
        return native_raise(&error);
    if (!(capsule = PyCapsule_New(batch, STAGED_CAPSULE, release_staged))) {
        feedfs_batch_release(batch);
        return NULL;
    }
    PyObject *tensors = PyList_New((Py_ssize_t)feedfs_batch_tensor_count(batch));
    for (size_t i = 0; tensors && i < feedfs_batch_tensor_count(batch); i++) {
        PyObject *tensor = describe(feedfs_batch_tensor_at(batch, i));
        if (!tensor || PyList_SetItem(tensors, (Py_ssize_t)i, tensor) != 0)
            Py_CLEAR(tensors);
    }
    return Py_BuildValue("NN", capsule, tensors);
}

/* NULL with an exception raised. */
static const feedfs_tensor *find_staged(const feedfs_batch **batch, PyObject *capsule, const char *name)
{
    *batch = PyCapsule_GetPointer(capsule, STAGED_CAPSULE);
    const feedfs_tensor *tensor = *batch ? feedfs_batch_find(*batch, name) : NULL;
    if (*batch && !tensor)
        PyErr_SetString(PyExc_KeyError, name);
    return tensor;
}

static PyObject *copy_staged(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *name;
    unsigned long long address;
    const feedfs_batch *batch;
    const feedfs_tensor *tensor;
    if (!PyArg_ParseTuple(args, "OsK", &capsule, &name, &address) ||
        !(tensor = find_staged(&batch, capsule, name)))
        return NULL;
    feedfs_error error;
    feedfs_status status;
    WITHOUT_GIL(status = staged_copy(batch, tensor, address, &error));
    return status == FEEDFS_OK ? Py_BuildValue("") : native_raise(&error);
}

/* DLPack's DLManagedTensor, followed by its shape. */
struct dlpack {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *context;
    void (*deleter)(void *self);
    int64_t sizes[MAX_FILE_RANK];
};

enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

static const uint8_t dlpack_codes[DTYPE_COUNT] = {
    [FEEDFS_BOOL] = DLPACK_BOOL,     [FEEDFS_UINT8] = DLPACK_UINT,      [FEEDFS_INT8] = DLPACK_INT,
    [FEEDFS_UINT16] = DLPACK_UINT,   [FEEDFS_INT16] = DLPACK_INT,       [FEEDFS_UINT32] = DLPACK_UINT,
    [FEEDFS_INT32] = DLPACK_INT,     [FEEDFS_UINT64] = DLPACK_UINT,     [FEEDFS_INT64] = DLPACK_INT,
    [FEEDFS_FLOAT16] = DLPACK_FLOAT, [FEEDFS_BFLOAT16] = DLPACK_BFLOAT, [FEEDFS_FLOAT32] = DLPACK_FLOAT,
    [FEEDFS_FLOAT64] = DLPACK_FLOAT,
};

/* A consumer renames the capsule, and then calls the deleter itself. */
static void free_unless_consumed(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, DLPACK_CAPSULE))
        free(PyCapsule_GetPointer(capsule, DLPACK_CAPSULE));
}

static PyObject *lend_staged(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *name;
    int device_type, device_id;
    long long stream;
    const feedfs_batch *batch;
    const feedfs_tensor *tensor;
    if (!PyArg_ParseTuple(args, "Os(ii)L", &capsule, &name, &device_type, &device_id, &stream) ||
        !(tensor = find_staged(&batch, capsule, name)))
        return NULL;
    feedfs_error error;
    if (stream != -1 && staged_share(batch, (cuda_stream)(intptr_t)stream, &error) != FEEDFS_OK)
        return native_raise(&error);

    struct dlpack *lent = malloc(sizeof *lent);
    if (!lent)
        return PyErr_NoMemory();
    feedfs_dtype dtype = feedfs_tensor_dtype(tensor);
    *lent = (struct dlpack){.data = feedfs_tensor_data(tensor),
                            .device_type = device_type,
                            .device_id = device_id,
                            .ndim = (int32_t)feedfs_tensor_ndim(tensor),
                            .code = dlpack_codes[dtype],
                            .bits = (uint8_t)(8 * dtype_size(dtype)),
                            .lanes = 1,
                            .shape = lent->sizes,
                            .deleter = free};
    memcpy(lent->sizes, feedfs_tensor_shape(tensor), feedfs_tensor_ndim(tensor) * sizeof *lent->sizes);
    if (!(capsule = PyCapsule_New(lent, DLPACK_CAPSULE, free_unless_consumed)))
        free(lent);
    return capsule;
}

PyMethodDef device_functions[] = {
    {"open_stager", open_stager, METH_VARARGS, NULL},
    {"stager_stats", stager_stats, METH_O, NULL},
    {"stager_warning", stager_warning, METH_O, NULL},
    {"stage", stage, METH_VARARGS, NULL},
    {"copy_staged", copy_staged, METH_VARARGS, NULL},
    {"lend_staged", lend_staged, METH_VARARGS, NULL},
    {0},
};
