/* The hash that TensorFlow gives a string. */
#ifndef FEEDFS_CODEC_STEPS_FINGERPRINT_H
#define FEEDFS_CODEC_STEPS_FINGERPRINT_H

#include "codec/base/base.h"

/* util::Fingerprint64. FarmHash has only a C++ header, but this function's calling convention is C's. */
uint64_t farmhash_fingerprint(const uint8_t *bytes, size_t size) __asm__("_ZN4util13Fingerprint64EPKcm");

#endif
