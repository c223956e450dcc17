// The oneVPL loops, through the real dispatcher to the tests' software runtime.
#define MFX_DEPRECATED_OFF
#include <vpl/mfx.h>

#include "harness.h"

enum { PER_BATCH = 1024 };

struct media_loop {
    mfxSession session;
    mfxFrameSurface1 in, out;
    mfxU8 packet[16];
};

const char FIRST_CALL[] = "MFXInit";

static mfxSession open_session(void) {
    mfxSession session;
    CALL(MFXInit(MFX_IMPL_SOFTWARE, NULL, &session));
    return session;
}

void make_first_call(void) { open_session(); }

const char *open_device(void) { return "the software media runtime"; }

static void *create_loop(void) {
    struct media_loop *loop = allocate_zeroed(sizeof *loop);
    loop->session = open_session();
    loop->in.Info = (mfxFrameInfo){.FourCC = MFX_FOURCC_NV12, .Width = 1920, .Height = 1088};
    loop->out.Info = loop->in.Info;
    return loop;
}

static uint64_t count_batch(void) {
    tally.repeated_calls += PER_BATCH;
    return PER_BATCH;
}

static uint64_t set_priorities(void *state) {
    struct media_loop *loop = state;
    for (int i = 0; i < PER_BATCH; i++) {
        CALL(MFXSetPriority(loop->session, i % 3));
    }
    return count_batch();
}

static uint64_t process(void *state) {
    struct media_loop *loop = state;
    for (int i = 0; i < PER_BATCH; i++) {
        mfxSyncPoint point;
        loop->in.Data.FrameOrder++;
        CALL(MFXVideoVPP_RunFrameVPPAsync(loop->session, &loop->in, &loop->out, NULL, &point));
        CALL(MFXVideoCORE_SyncOperation(loop->session, point, MFX_INFINITE));
    }
    return count_batch();
}

static uint64_t decode(void *state) {
    struct media_loop *loop = state;
    for (int i = 0; i < PER_BATCH; i++) {
        mfxBitstream bits = {.Data = loop->packet, .DataLength = sizeof loop->packet};
        mfxFrameSurface1 *out;
        mfxSyncPoint point;
        CALL(MFXVideoDECODE_DecodeFrameAsync(loop->session, &bits, &loop->out, &out, &point));
        CALL(MFXVideoCORE_SyncOperation(loop->session, point, MFX_INFINITE));
    }
    return count_batch();
}

const struct mode MODES[] = {
    {"arguments", "MFXSetPriority", create_loop, set_priorities},
    {"process", "MFXVideoVPP_RunFrameVPPAsync", create_loop, process},
    {"decode", "MFXVideoDECODE_DecodeFrameAsync", create_loop, decode},
    {0},
};
