#include "fs/infer/string_contents.h"

#include "codec/image/probe.h"
#include "codec/record/tensor_proto.h"
#include "codec/record/wav.h"

#define TEXT_SAMPLE 128
#define TENSOR_DTYPE_TAG 0x08

static bool is_binary(struct slice string)
{
    for (size_t i = 0; i < string.size && i < TEXT_SAMPLE; i++) {
        if (string.data[i] < ' ' && (string.data[i] < '\t' || string.data[i] > '\r'))
            return true;
    }
    return false;
}

static bool starts_as_zlib(struct slice string)
{
    return string.size >= 8 && string.data[0] == 0x78 && (string.data[0] << 8 | string.data[1]) % 31 == 0;
}

static void add_picture(struct string_contents *contents, struct slice string)
{
    struct picture_info info;
    if (picture_probe(&info, string, NULL) != FEEDFS_OK) {
        contents->pictures.broken++;
        return;
    }
    size_stats_add(&contents->pictures.heights, info.height);
    size_stats_add(&contents->pictures.widths, info.width);
    size_stats_add(&contents->pictures.channels, info.channels);
    size_stats_add(&contents->pictures.depths, info.depth);
    contents->pictures.palettes += info.has_palette;
}

static void add_tensor(struct string_contents *contents, struct slice string)
{
    struct tensor_proto tensor;
    if (tensor_proto_probe(&tensor, string, NULL) != FEEDFS_OK)
        return;
    size_stats_add(&contents->tensors.dtypes, tensor.dtype);
    size_stats_add(&contents->tensors.ranks, tensor.rank);
    for (int axis = 0; axis < tensor.rank; axis++)
        size_stats_add(&contents->tensors.dims[axis], tensor.dims[axis]);
    contents->tensors.convincing += tensor.content.size > 0 || (string.size > 6 && string.data[2] == 0x12);
}

void string_contents_add(struct string_contents *contents, struct slice string)
{
    struct wav wav;
    size_stats_add(&contents->sizes, string.size);
    if (!is_binary(string) && !picture_is_marked(string))
        return;
    contents->binary++;
    contents->zlib += starts_as_zlib(string);
    if (picture_is_marked(string))
        add_picture(contents, string);
    else if (string.data[0] == 'R' && wav_probe(&wav, string, NULL) == FEEDFS_OK)
        size_stats_add(&contents->wav_channels, wav.channels);
    else if (string.data[0] == TENSOR_DTYPE_TAG)
        add_tensor(contents, string);
}

void string_contents_merge(struct string_contents *contents, const struct string_contents *other)
{
    size_stats_merge(&contents->sizes, other->sizes);
    contents->binary += other->binary;
    contents->zlib += other->zlib;
    size_stats_merge(&contents->pictures.heights, other->pictures.heights);
    size_stats_merge(&contents->pictures.widths, other->pictures.widths);
    size_stats_merge(&contents->pictures.channels, other->pictures.channels);
    size_stats_merge(&contents->pictures.depths, other->pictures.depths);
    contents->pictures.palettes += other->pictures.palettes;
    contents->pictures.broken += other->pictures.broken;
    size_stats_merge(&contents->wav_channels, other->wav_channels);
    size_stats_merge(&contents->tensors.dtypes, other->tensors.dtypes);
    size_stats_merge(&contents->tensors.ranks, other->tensors.ranks);
    for (int axis = 0; axis < MAX_RANK; axis++)
        size_stats_merge(&contents->tensors.dims[axis], other->tensors.dims[axis]);
    contents->tensors.convincing += other->tensors.convincing;
}
