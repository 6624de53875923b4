/* Why records are announced, which tells what else is worth reading with them. */
#ifndef FEEDFS_FS_SOURCE_READING_ANNOUNCEMENT_H
#define FEEDFS_FS_SOURCE_READING_ANNOUNCEMENT_H

enum announcement {
    ANNOUNCE_RUN,      /* of a shuffle window; later ones come to its neighbours */
    ANNOUNCE_LANE_RUN, /* likewise, but its neighbours may be another machine's */
    ANNOUNCE_AGAIN,    /* a batch's, whose runs were announced: only what found no room then is added */
    ANNOUNCE_BATCH,    /* a batch's, in an order without windows, which comes to their neighbours too */
    ANNOUNCE_PASS, /* the next ones of a reader that goes through a shard; some may be announced already */
};

#endif
