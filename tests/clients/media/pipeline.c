// Runs the pipeline that SCENARIO names, and prints each call. With -DMEDIA_SDK it uses libmfx.
#ifdef MEDIA_SDK
#define SYMBOL_VERSION "LIBMFX_1.0"
#else
#define SYMBOL_VERSION "LIBVPL_2.0"
#endif
#include "routes/way.h"

#include "../../../include/xputrace.h"

#define MFX_DEPRECATED_OFF
#ifdef MEDIA_SDK
#include <mfx/mfxvideo.h>
// These need the one above.
#include <mfx/mfxenc.h>
#include <mfx/mfxpak.h>
#include <mfx/mfxplugin.h>
#else
#include <vpl/mfx.h>
#endif

#define EXPECT(status, name, ...) REQUIRE(VIA(name)(__VA_ARGS__) == status)
#define DO(name, ...) EXPECT(MFX_ERR_NONE, name, __VA_ARGS__)

enum { FRAMES = 40, WAIT = 60000, PACKET_BYTES = 16, BAD_FRAME = 0xee, NEW_HEADER = 0xdd };

static const mfxFrameInfo LARGE = {
    .FourCC = MFX_FOURCC_NV12, .Width = 1920, .Height = 1088, .CropW = 1920, .CropH = 1080};
static const mfxFrameInfo SMALL = {
    .FourCC = MFX_FOURCC_YUY2, .Width = 648, .Height = 368, .CropW = 640, .CropH = 360};

// Packets of 1920 by 1080, with text that must stay out of the trace.
static mfxBitstream stream_of(int frames, char first_byte) {
    static mfxU8 bytes[FRAMES * PACKET_BYTES];
    for (int i = 0; i < frames; i++) {
        memcpy(bytes + i * PACKET_BYTES, "SOFT\x80\x07\x38\x04?private", PACKET_BYTES);
        bytes[i * PACKET_BYTES + 8] = first_byte;
    }
    return (mfxBitstream){.Data = bytes, .DataLength = frames * PACKET_BYTES};
}

static mfxSession open_session(void) {
    mfxSession session;
    mfxVersion version = {.Major = 1};
    DO(MFXInit, MFX_IMPL_SOFTWARE, &version, &session);
    return session;
}

static void start_decoder(mfxSession session, mfxU32 codec) {
    mfxBitstream bits = stream_of(1, 0);
    mfxVideoParam par = {.mfx.CodecId = codec};
    DO(MFXVideoDECODE_DecodeHeader, session, &bits, &par);
    DO(MFXVideoDECODE_Init, session, &par);
}

static void start_vpp(mfxSession session) {
    DO(MFXVideoVPP_Init, session, &(mfxVideoParam){.vpp = {.In = LARGE, .Out = SMALL}});
}

// Only the encoder's sync points are waited for.
static void transcode(void) {
    mfxSession session = open_session();
    start_decoder(session, MFX_CODEC_HEVC);
    start_vpp(session);
    mfxVideoParam par = {.mfx = {.CodecId = MFX_CODEC_AVC, .FrameInfo = SMALL, .TargetKbps = 4000}};
    EXPECT(MFX_WRN_INCOMPATIBLE_VIDEO_PARAM, MFXVideoENCODE_Init, session, &par);
    mfxU8 rows[2][1920], encoded[FRAMES * PACKET_BYTES];
    mfxFrameSurface1 large = {.Info = LARGE, .Data.Y = rows[0]}, *decoded;
    mfxFrameSurface1 small = {.Info = SMALL, .Data.Y = rows[1]};
    mfxBitstream in = stream_of(FRAMES, 'x'), out = {.Data = encoded, .MaxLength = sizeof encoded};
    mfxSyncPoint point;
    for (int i = 0; i <= FRAMES; i++) {
        bool is_draining = i == FRAMES;
        if (getenv("PAUSES")) {
            (i >= 10 && i < 25 ? xputrace_pause : xputrace_resume)();
        }
        EXPECT((is_draining ? MFX_ERR_MORE_DATA : MFX_ERR_NONE), MFXVideoDECODE_DecodeFrameAsync,
               session, &in, &large, &decoded, &point);
        if (!is_draining) {
            DO(MFXVideoVPP_RunFrameVPPAsync, session, decoded, &small, NULL, &point);
        }
        EXPECT((i == 0 ? MFX_ERR_MORE_DATA : MFX_ERR_NONE), MFXVideoENCODE_EncodeFrameAsync,
               session, NULL, is_draining ? NULL : &small, &out, &point);
        if (point) {
            DO(MFXVideoCORE_SyncOperation, session, point, WAIT);
        }
    }
    REQUIRE(out.DataLength == sizeof encoded && encoded[8] == 'x');
    DO(MFXClose, session);
}

static mfxSyncPoint decode(mfxSession session, char first_byte) {
    static mfxFrameSurface1 surfaces[FRAMES];
    static int used;
    mfxFrameSurface1 *work = &surfaces[used++], *out;
    mfxBitstream bits = stream_of(1, first_byte);
    mfxSyncPoint point;
    work->Info = LARGE;
    DO(MFXVideoDECODE_DecodeFrameAsync, session, &bits, work, &out, &point);
    return point;
}

// A clone is joined too. libvpl 2023.1 cannot clone a session that MFXInit made.
static mfxSession open_child(mfxSession parent) {
    mfxSession child;
#ifdef MEDIA_SDK
    DO(MFXCloneSession, parent, &child);
#else
    DO(MFXJoinSession, parent, child = open_session());
#endif
    return child;
}

static void waits(void) {
    mfxSession first = open_session(), second = open_session();
    start_decoder(first, MFX_CODEC_HEVC);
    start_decoder(second, MFX_CODEC_AV1);
    mfxSession child = open_child(first);
    start_decoder(child, MFX_CODEC_MPEG2);

    // Both get the same sync point. The first times out, and is then waited for twice.
    mfxSyncPoint point = decode(first, 0);
    REQUIRE(decode(second, (char)BAD_FRAME) == point);
    while (VIA(MFXVideoCORE_SyncOperation)(first, point, 0) == MFX_WRN_IN_EXECUTION) {
    }
    DO(MFXVideoCORE_SyncOperation, first, point, WAIT);
    EXPECT(MFX_ERR_ABORTED, MFXVideoCORE_SyncOperation, second, point, WAIT);

    // The last two take the sync points of the first two.
    mfxSyncPoint points[10];
    for (size_t i = 0; i < COUNT(points); i++) {
        points[i] = decode(second, 0);
    }
    for (size_t i = 2; i < COUNT(points); i++) {
        DO(MFXVideoCORE_SyncOperation, second, points[i], WAIT);
    }

    point = decode(child, 0);
    DO(MFXVideoCORE_SyncOperation, first, point, WAIT);

    // Neither submits anything, though `point` is set. VPP's wish for more does.
    mfxFrameSurface1 locked = {.Data.Locked = 1}, *out = NULL, small = {.Info = SMALL};
    EXPECT(MFX_ERR_MORE_SURFACE, MFXVideoDECODE_DecodeFrameAsync, first, NULL, &locked, &out,
           &point);
    locked.Data.Locked = 2;
    EXPECT(MFX_WRN_DEVICE_BUSY, MFXVideoDECODE_DecodeFrameAsync, first, NULL, &locked, &out,
           &point);
    locked.Info.PicStruct = MFX_PICSTRUCT_FIELD_TFF;
    EXPECT(MFX_ERR_MORE_SURFACE, MFXVideoVPP_RunFrameVPPAsync, first, &locked, &small, NULL,
           &point);
    DO(MFXVideoCORE_SyncOperation, first, point, WAIT);

    EXPECT(MFX_ERR_NULL_PTR, MFXVideoDECODE_Init, first, NULL);
    EXPECT(MFX_ERR_INVALID_HANDLE, MFXVideoDECODE_DecodeFrameAsync, NULL, (void *)8, (void *)8,
           (void *)8, (void *)8);
    EXPECT(MFX_ERR_NOT_FOUND, MFXVideoCORE_GetHandle, first, MFX_HANDLE_VA_DISPLAY, (void **)&out);
    DO(MFXClose, child);
    DO(MFXClose, second);
    DO(MFXClose, first);
}

#ifdef MEDIA_SDK
// The operations that oneVPL dropped.
static void own_operations(void) {
    mfxSession session = open_session();
    mfxVideoParam par = {.mfx = {.CodecId = MFX_CODEC_AVC, .FrameInfo = LARGE}};
    mfxFrameSurface1 large = {.Info = LARGE}, small = {.Info = SMALL}, *out;
    mfxSyncPoint points[4];
    DO(MFXVideoENC_Init, session, &par);
    DO(MFXVideoPAK_Init, session, &par);
    DO(MFXVideoVPP_RunFrameVPPAsyncEx, session, &large, &small, &out, &points[0]);
    DO(MFXVideoENC_ProcessFrameAsync, session, NULL, NULL, &points[1]);
    DO(MFXVideoPAK_ProcessFrameAsync, session, NULL, NULL, &points[2]);
    DO(MFXVideoUSER_ProcessFrameAsync, session, NULL, 0, NULL, 0, &points[3]);
    for (size_t i = 0; i < COUNT(points); i++) {
        DO(MFXVideoCORE_SyncOperation, session, points[i], WAIT);
    }
    DO(MFXClose, session);
}
#else
#define MEMBER(name, surface, argument)                                                            \
    COUNTED(MFXFrameSurface_##name, (surface)->FrameInterface->name)(surface, argument)

static void release(mfxFrameSurface1 *surface) { surface->FrameInterface->Release(surface); }

// The way of API 2: the runtime makes the surfaces, and no sync point is used.
static void own_operations(void) {
    mfxLoader found = VIA(MFXLoad)();
    mfxVariant software = {.Type = MFX_VARIANT_TYPE_U32, .Data.U32 = MFX_IMPL_TYPE_SOFTWARE};
    mfxConfig config = VIA(MFXCreateConfig)(found);
    DO(MFXSetConfigFilterProperty, config, (const mfxU8 *)"mfxImplDescription.Impl", software);
    mfxHDL description;
    EXPECT(MFX_ERR_NOT_FOUND, MFXEnumImplementations, found, 99, MFX_IMPLCAPS_IMPLDESCSTRUCTURE,
           &description);
    mfxSession session, other;
    DO(MFXCreateSession, found, 0, &session);
    start_decoder(session, MFX_CODEC_HEVC);
    start_vpp(session);
    mfxBitstream bits = stream_of(3, 'x');
    mfxFrameSurface1 *large, *small;
    mfxSyncPoint point;
    for (int i = 0; i < 3; i++) {
        DO(MFXVideoDECODE_DecodeFrameAsync, session, &bits, NULL, &large, &point);
        if (i == 0) {
            while (MEMBER(Synchronize, large, 0) == MFX_WRN_IN_EXECUTION) {
            }
        }
        DO(MFXVideoVPP_ProcessFrameAsync, session, large, &small);
        REQUIRE(MEMBER(Map, small, i == 2 ? MFX_MAP_READ | MFX_MAP_NOWAIT : MFX_MAP_READ) == 0);
        release(large);
        release(small);
    }

    DO(MFXCreateSession, found, 0, &other);
    mfxVideoParam par = {.mfx = {.CodecId = MFX_CODEC_VP9, .FrameInfo = LARGE}};
    mfxVideoChannelParam channel = {.VPP = SMALL}, *channels = &channel;
    DO(MFXVideoDECODE_VPP_Init, other, &par, &channels, 1);
    mfxSurfaceArray *array = (void *)8;
    bits = stream_of(1, (char)NEW_HEADER);
    EXPECT(MFX_WRN_VIDEO_PARAM_CHANGED, MFXVideoDECODE_VPP_DecodeFrameAsync, other, &bits, NULL, 0,
           &array);
    bits = stream_of(1, 'x');
    DO(MFXVideoDECODE_VPP_DecodeFrameAsync, other, &bits, NULL, 0, &array);
    for (mfxU32 i = 0; i < array->NumSurfaces; i++) {
        REQUIRE(MEMBER(Synchronize, array->Surfaces[i], WAIT) == 0);
        release(array->Surfaces[i]);
    }
    array->Release(array);
    DO(MFXClose, other);
    DO(MFXClose, session);
    VIA(MFXUnload)(found);
}
#endif

// A surface that one session left with no sync gets other contents, for the next.
static void reuse(void) {
    mfxSession session = open_session();
    start_decoder(session, MFX_CODEC_HEVC);
    mfxFrameSurface1 large = {.Info = LARGE}, small = {.Info = SMALL}, *out;
    mfxBitstream bits = stream_of(1, 'x');
    mfxSyncPoint point;
    DO(MFXVideoDECODE_DecodeFrameAsync, session, &bits, &large, &out, &point);
    DO(MFXClose, session);
    start_vpp(session = open_session());
    DO(MFXVideoVPP_RunFrameVPPAsync, session, &large, &small, NULL, &point);
    DO(MFXVideoCORE_SyncOperation, session, point, WAIT);
    DO(MFXClose, session);
}

static void probe(void) {
    const char *names[] = {"MFXInit", "MFXLoad", "MFXDoWork", "MFXInitialize"};
    for (size_t i = 0; i < COUNT(names); i++) {
        if (dlsym(RTLD_DEFAULT, names[i]) || (loader && dlsym(loader, names[i]))) {
            printf("has %s\n", names[i]);
        }
    }
    dlerror();
    DO(MFXClose, open_session());
}

static bool scenario_is(const char *name) {
    return getenv("SCENARIO") && strcmp(getenv("SCENARIO"), name) == 0;
}

int main(void) {
    open_loader();
    if (scenario_is("waits")) {
        waits();
    } else if (scenario_is("own")) {
        own_operations();
    } else if (scenario_is("reuse")) {
        reuse();
    } else if (scenario_is("probe")) {
        probe();
    } else {
        transcode();
    }
    close_loader();
    return 0;
}
