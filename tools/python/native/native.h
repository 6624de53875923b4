/* feedfs._native: libfeedfs for the Python package. It keeps to the stable ABI, so one build serves every
 * Python from 3.9 on. Handles are capsules, closed when the last reference goes. */
#ifndef FEEDFS_TOOLS_PYTHON_NATIVE_H
#define FEEDFS_TOOLS_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include <stdbool.h>

#include "tools/client/feedfs.h"

/* How often a wait looks for Ctrl-C, should the signal have gone to another thread. */
#define NATIVE_WAKE_MS 100

/* Runs a call that may wait, and lets other threads run meanwhile. */
#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *saved = PyEval_SaveThread();                                                          \
        statement;                                                                                           \
        PyEval_RestoreThread(saved);                                                                         \
    } while (0)

/* The same for a call that sets `status`. It is made again after a timeout or a signal, unless a signal's
 * handler has raised. */
#define UNTIL_DONE(status, call)                                                                             \
    do                                                                                                       \
        WITHOUT_GIL(status = (call));                                                                        \
    while ((status) == FEEDFS_ERR_STOPPED && PyErr_CheckSignals() == 0)

/* Raises the package's exception for the error, unless one is already raised. Returns NULL. */
PyObject *native_raise(const feedfs_error *error);

/* The result of a call that gave `*json`, which is freed; or its error raised. */
PyObject *native_json(feedfs_status status, char **json, const feedfs_error *error);

/* The view in a capsule, or NULL with an exception raised. */
feedfs_view *native_view(PyObject *capsule);

/* Loads NumPy, and gives the module its RAW_BFLOAT16. False with an exception raised. */
bool arrays_init(PyObject *native);

/* A dict of NumPy arrays, which takes over the batch even if it fails. */
PyObject *arrays_from_batch(feedfs_batch *batch);

extern PyMethodDef device_functions[];

#endif
