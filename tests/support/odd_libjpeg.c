/* Preloaded, it makes libjpeg upsample without blending, as some other libjpegs do. */
#include <dlfcn.h>
#include <stdio.h>

#include <jpeglib.h>

__attribute__((visibility("default"))) boolean jpeg_start_decompress(j_decompress_ptr cinfo)
{
    boolean (*real)(j_decompress_ptr) = dlsym(RTLD_NEXT, "jpeg_start_decompress");
    cinfo->do_fancy_upsampling = FALSE;
    return real(cinfo);
}
