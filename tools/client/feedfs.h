/* libfeedfs: training batches from a feedfs mount, an exported folder or TFRecord files, without a copy.
 *
 * A function that can fail returns a status and describes the failure in `err`, which may be NULL. What it
 * would have made is then NULL. Every _close, _free and _release function accepts NULL. */
#ifndef FEEDFS_H
#define FEEDFS_H

#include <stddef.h>
#include <stdint.h>

#include "feedfs_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FEEDFS_API __attribute__((visibility("default")))

/* Of the library that is loaded: "1.2.3". */
FEEDFS_API const char *feedfs_version(void);

/* ---- Batches ----
 * A batch keeps its bytes until it is released, even if its view, source or mount goes first. Any thread may
 * use or release it. After fork, parent and child each have their own. */

typedef struct feedfs_batch feedfs_batch;
typedef struct feedfs_tensor feedfs_tensor; /* lives as long as its batch */

/* Maps one batch file, on a mount or not. */
FEEDFS_API feedfs_status feedfs_batch_open(feedfs_batch **out, const char *path, feedfs_error *err);
FEEDFS_API void feedfs_batch_release(feedfs_batch *batch);

FEEDFS_API uint64_t feedfs_batch_epoch(const feedfs_batch *batch);
FEEDFS_API uint64_t feedfs_batch_number(const feedfs_batch *batch);

/* Real rows, not those that `last_batch: pad` adds. */
FEEDFS_API uint64_t feedfs_batch_rows(const feedfs_batch *batch);

FEEDFS_API size_t feedfs_batch_tensor_count(const feedfs_batch *batch);

/* Tensors are in the order of their names. Both give NULL if there is no such tensor. */
FEEDFS_API const feedfs_tensor *feedfs_batch_tensor_at(const feedfs_batch *batch, size_t index);
FEEDFS_API const feedfs_tensor *feedfs_batch_find(const feedfs_batch *batch, const char *name);

FEEDFS_API const char *feedfs_tensor_name(const feedfs_tensor *tensor);
FEEDFS_API feedfs_dtype feedfs_tensor_dtype(const feedfs_tensor *tensor);
FEEDFS_API size_t feedfs_tensor_ndim(const feedfs_tensor *tensor);
FEEDFS_API const uint64_t *feedfs_tensor_shape(const feedfs_tensor *tensor);
FEEDFS_API uint64_t feedfs_tensor_bytes(const feedfs_tensor *tensor);

/* Row-major and aligned for the dtype. You may write to it: no other reader sees that. */
FEEDFS_API void *feedfs_tensor_data(const feedfs_tensor *tensor);

/* As NumPy writes it: "float32". NULL for a number that is no dtype. */
FEEDFS_API const char *feedfs_dtype_name(feedfs_dtype dtype);

/* ---- Sources ----
 * A source builds batches from TFRecord files with no mount: on threads of this process, or in a
 * `feedfs serve` that it shares with other processes. */

typedef struct feedfs_options feedfs_options;
typedef struct feedfs_source feedfs_source;

FEEDFS_API feedfs_status feedfs_options_new(feedfs_options **out, feedfs_error *err);
FEEDFS_API void feedfs_options_free(feedfs_options *options);

/* Sets one of `feedfs mount`'s flags, named without its dashes: "spec", "batch-size", "seed", "threads",
 * "memory", "cache-dir", "cache-size", "index", "endpoint", "credentials-command", "local-copy", or
 * "no-cache", "reindex" and "anonymous" ("true" or "false"). There are five more:
 *   "spec-text"  the spec itself
 *   "view"       index only this view
 *   "sharers"    sources on this machine, among which the job's cores and the default memory are divided
 *   "shared"     "true" joins the server that has the same path and options, and starts one if need be;
 *                "if-possible" falls back on this process's threads, with a notice; "false" is the default
 *   "program"    the feedfs command that is then started; by default $FEEDFS, or else the one on PATH */
FEEDFS_API feedfs_status feedfs_options_set(feedfs_options *options, const char *name, const char *value,
                                            feedfs_error *err);

/* Both are called only within feedfs_source_open or _join, on its thread. They find that thread's
 * floating-point mode and locale as you left them. A progress function is called about ten times a second; by
 * returning nonzero it ends the call with FEEDFS_ERR_STOPPED. */
typedef int feedfs_progress_fn(void *context, const char *activity, uint64_t done, uint64_t total);
typedef void feedfs_notice_fn(void *context, const char *message);
FEEDFS_API void feedfs_options_on_progress(feedfs_options *options, feedfs_progress_fn *call, void *context);
FEEDFS_API void feedfs_options_on_notice(feedfs_options *options, feedfs_notice_fn *call, void *context);

/* Indexes `path`, which may take long. It is a folder or one file, or an address such as s3://BUCKET/PREFIX.
 * `options` may be NULL and is not kept. */
FEEDFS_API feedfs_status feedfs_source_open(feedfs_source **out, const char *path,
                                            const feedfs_options *options, feedfs_error *err);

/* Joins the server at `socket`, whatever it serves: the path of its --socket, or a name from
 * feedfs_source_socket. Of the options only the callbacks apply, and an engine's setting is an error. */
FEEDFS_API feedfs_status feedfs_source_join(feedfs_source **out, const char *socket,
                                            const feedfs_options *options, feedfs_error *err);

/* Its views then fail to take batches, unless others keep its server running. In a forked child this leaves
 * the parent's source running. */
FEEDFS_API void feedfs_source_close(feedfs_source *source);

/* For feedfs_view_connect, in any process of this machine. Whoever knows it can read the data. */
FEEDFS_API const char *feedfs_source_address(const feedfs_source *source);

/* That of its server, or NULL if the engine runs in this process. */
FEEDFS_API const char *feedfs_source_socket(const feedfs_source *source);

/* For after a failure: nonzero if the source's server has ended. */
FEEDFS_API int feedfs_source_has_ended(const feedfs_source *source);

/* What a mount's stats.json holds. Pass *json to free(). */
FEEDFS_API feedfs_status feedfs_source_stats(feedfs_source *source, char **json, feedfs_error *err);

/* ---- Views ----
 * One thread at a time may use a view; open one for each. A forked child may go on using it. */

typedef struct feedfs_view feedfs_view;

/* `folder` holds a view's info.json: "mnt/train", "mnt/train@seed=3" or "exported/train". */
FEEDFS_API feedfs_status feedfs_view_open(feedfs_view **out, const char *folder, feedfs_error *err);

/* Opens a source's view, named as its folder would be. NULL is the only view, where there is just one. */
FEEDFS_API feedfs_status feedfs_view_connect(feedfs_view **out, const char *address, const char *name,
                                             feedfs_error *err);

FEEDFS_API void feedfs_view_close(feedfs_view *view);

/* The text of info.json. It and the fingerprint live as long as the view. */
FEEDFS_API const char *feedfs_view_info(const feedfs_view *view);
FEEDFS_API const char *feedfs_view_fingerprint(const feedfs_view *view);

/* In each epoch. */
FEEDFS_API uint64_t feedfs_view_batches(const feedfs_view *view);

/* How many steps a rank has when an epoch is read from batch `first` on, evened out as `last_batch` says.
 * Step S is batch first + S * world_size + rank. */
FEEDFS_API uint64_t feedfs_view_steps(const feedfs_view *view, uint64_t first, uint64_t rank,
                                      uint64_t world_size);

/* How batches arrive at present: "handoff" or "files". */
FEEDFS_API const char *feedfs_view_route(const feedfs_view *view);

/* The distance from each batch that you take to the next, usually the world size, so that the right ones are
 * fetched ahead. It starts as 1; 0 fetches nothing ahead. Any order of batches works regardless. */
FEEDFS_API void feedfs_view_set_stride(feedfs_view *view, uint64_t stride);

/* With a timeout, feedfs_view_take gives FEEDFS_ERR_STOPPED after that long or when a signal handler has run,
 * and may be called again. On the "files" route only a signal ends the wait. It starts as 0, for none. */
FEEDFS_API void feedfs_view_set_timeout(feedfs_view *view, unsigned milliseconds);

/* Waits until the batch is ready. After a failure, other batches can still be taken. */
FEEDFS_API feedfs_status feedfs_view_take(feedfs_view *view, uint64_t epoch, uint64_t number,
                                          feedfs_batch **out, feedfs_error *err);

/* ---- Staging to a GPU ----
 * A stager copies a view's batches to an NVIDIA GPU ahead of need. It loads the CUDA driver when it is
 * opened, and works in the GPU's primary context, as the CUDA runtime does. One thread at a time may use it,
 * and no forked child. */

typedef struct feedfs_stager feedfs_stager;

/* `view` is not kept. FEEDFS_ERR_DEVICE if there is no driver or no such GPU. */
FEEDFS_API feedfs_status feedfs_stager_open(feedfs_stager **out, const feedfs_view *view, int device,
                                            feedfs_error *err);

/* Waits for its copies. Batches that were taken stay good. */
FEEDFS_API void feedfs_stager_close(feedfs_stager *stager);

/* As for a view. */
FEEDFS_API void feedfs_stager_set_stride(feedfs_stager *stager, uint64_t stride);
FEEDFS_API void feedfs_stager_set_timeout(feedfs_stager *stager, unsigned milliseconds);

typedef enum feedfs_decode { FEEDFS_DECODE_HOST, FEEDFS_DECODE_DEVICE } feedfs_decode;

/* Where JPEGs are decoded, which starts as the host. The batches are the same. What the GPU cannot decode
 * stays on the host, and feedfs_stager_stats says why. */
FEEDFS_API feedfs_status feedfs_stager_set_decode(feedfs_stager *stager, feedfs_decode where,
                                                  feedfs_error *err);

/* Gives the batch that feedfs_view_take would, but each feedfs_tensor_data is a device address, a multiple of
 * 256. The copy may still be running: `stream`, a cudaStream_t or CUstream, is made to wait for it.
 *
 * Release the batch as soon as its last reader is queued on that stream, which must still exist. Its memory
 * is reused only after that work. Readers on other streams must have ended, or that stream must wait for
 * them. */
FEEDFS_API feedfs_status feedfs_stager_take(feedfs_stager *stager, uint64_t epoch, uint64_t number,
                                            void *stream, feedfs_batch **out, feedfs_error *err);

/* The first batch on each route and kernel is compared with the CPU's. After a difference the stager goes
 * another way, and this says so; otherwise it is NULL. It is valid until the stager is next used. */
FEEDFS_API const char *feedfs_stager_warning(const feedfs_stager *stager);

/* The route and the counters, as a JSON object. Pass *json to free(). */
FEEDFS_API feedfs_status feedfs_stager_stats(const feedfs_stager *stager, char **json, feedfs_error *err);

#ifdef __cplusplus
}
#endif

#endif
