#include "codec/image/formats.h"

static bool has_mark(struct slice file, size_t at, const char *mark)
{
    size_t size = strlen(mark);
    return file.size >= at + size && memcmp(file.data + at, mark, size) == 0;
}

static bool is_jpeg(struct slice file)
{
    return has_mark(file, 0, "\xff\xd8\xff");
}

static bool is_png(struct slice file)
{
    return has_mark(file, 0, "\x89PNG\r\n\x1a\n");
}

static bool is_webp(struct slice file)
{
    return has_mark(file, 0, "RIFF") && has_mark(file, 8, "WEBP");
}

bool picture_is_marked(struct slice file)
{
    return is_jpeg(file) || is_png(file) || is_webp(file);
}

static feedfs_status refuse_format(struct slice file, feedfs_error *err)
{
    static const struct {
        size_t at;
        const char *mark, *name;
    } known[] = {{0, "GIF8", "GIF"},       {0, "BM", "BMP"},        {0, "II*", "TIFF"},
                 {4, "jP  ", "JPEG 2000"}, {4, "ftypavif", "AVIF"}, {4, "ftyphei", "HEIC"}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (has_mark(file, known[i].at, known[i].mark))
            return error_set(err, FEEDFS_ERR_DATA, "the picture is %s; only JPEG, PNG and WebP are decoded",
                             known[i].name);
    return error_set(err, FEEDFS_ERR_DATA, "the string of %zu bytes is no JPEG, PNG or WebP picture",
                     file.size);
}

feedfs_status picture_probe(struct picture_info *info, struct slice file, feedfs_error *err)
{
    if (is_jpeg(file))
        TRY(jpeg_file_probe(info, file, err));
    else if (is_png(file))
        TRY(png_file_probe(info, file, err));
    else if (is_webp(file))
        TRY(webp_file_probe(info, file, err));
    else
        return refuse_format(file, err);
    if (!info->height || !info->width)
        return error_set(err, FEEDFS_ERR_DATA, "the picture's header gives it no pixels");
    return extent_check((struct extent){info->height, info->width}, err);
}

void picture_add_libraries(struct digest *digest)
{
    jpeg_add_library(digest);
    webp_add_library(digest);
}

void picture_add_all_libraries(struct digest *digest)
{
    picture_add_libraries(digest);
    png_add_library(digest);
}
