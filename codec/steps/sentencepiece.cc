#include "codec/steps/sentencepiece.h"

#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <vector>

#include <sentencepiece_processor.h>

using Processor = sentencepiece::SentencePieceProcessor;

template <typename Work> static feedfs_status without_exceptions(Work work) noexcept
{
    try {
        return work();
    } catch (const std::bad_alloc &) {
        return FEEDFS_ERR_NOMEM;
    } catch (const std::exception &exception) {
        /* The library's trie builder throws a type of its own for a shortage. */
        return std::strstr(exception.what(), "bad_alloc") ? FEEDFS_ERR_NOMEM : FEEDFS_ERR_DATA;
    } catch (...) {
        return FEEDFS_ERR_DATA;
    }
}

feedfs_status sentencepiece_open(void **processor, const char *model, size_t size)
{
    return without_exceptions([&] {
        auto opened = std::make_unique<Processor>();
        if (!opened->LoadFromSerializedProto({model, size}).ok())
            return FEEDFS_ERR_DATA;
        *processor = opened.release();
        return FEEDFS_OK;
    });
}

void sentencepiece_close(void *processor)
{
    delete static_cast<Processor *>(processor);
}

feedfs_status sentencepiece_ends(const void *processor, int *bos, int *eos)
{
    return without_exceptions([&] {
        *bos = static_cast<const Processor *>(processor)->bos_id();
        *eos = static_cast<const Processor *>(processor)->eos_id();
        return FEEDFS_OK;
    });
}

feedfs_status sentencepiece_encode(const void *processor, const char *text, size_t size,
                                   sentencepiece_sink *sink, void *context)
{
    return without_exceptions([&] {
        std::vector<int> ids;
        if (!static_cast<const Processor *>(processor)->Encode({text, size}, &ids).ok())
            return FEEDFS_ERR_DATA;
        return sink(context, ids.data(), ids.size());
    });
}
