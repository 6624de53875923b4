/* Counts an epoch's labels through libfeedfs.
 *
 *     cc count_labels.c $(pkg-config --cflags --libs feedfs) -o count_labels && ./count_labels mnt/test
 */
#include <inttypes.h>
#include <stdio.h>

#include <feedfs.h>

#define CLASSES 10

static int count(const feedfs_batch *batch, uint64_t counts[CLASSES])
{
    const feedfs_tensor *tensor = feedfs_batch_find(batch, "label");
    if (!tensor || feedfs_tensor_dtype(tensor) != FEEDFS_INT64 || feedfs_tensor_ndim(tensor) != 1)
        return -1;
    const int64_t *labels = feedfs_tensor_data(tensor);
    for (uint64_t row = 0; row < feedfs_batch_rows(batch); row++) {
        if (labels[row] < 0 || labels[row] >= CLASSES)
            return -1;
        counts[labels[row]]++;
    }
    return 0;
}

int main(int argc, char **argv)
{
    feedfs_view *view;
    feedfs_error error;
    if (argc != 2 || feedfs_view_open(&view, argv[1], &error) != FEEDFS_OK) {
        fprintf(stderr, "%s\n", argc != 2 ? "usage: count_labels VIEW_FOLDER" : error.message);
        return 1;
    }

    uint64_t counts[CLASSES] = {0};
    const char *problem = NULL;
    for (uint64_t number = 0; number < feedfs_view_batches(view) && !problem; number++) {
        feedfs_batch *batch;
        if (feedfs_view_take(view, 0, number, &batch, &error) != FEEDFS_OK)
            problem = error.message;
        else if (count(batch, counts) != 0)
            problem = "expected an int64 `label` from 0 to 9 in each row";
        feedfs_batch_release(batch);
    }
    feedfs_view_close(view);

    if (problem) {
        fprintf(stderr, "%s\n", problem);
        return 1;
    }
    for (int label = 0; label < CLASSES; label++)
        printf("%d: %" PRIu64 "\n", label, counts[label]);
    return 0;
}
