// A software runtime for oneVPL's and Media SDK's dispatchers, written from the API's headers.
//
// Its "codec" keeps a frame's size and first byte. One engine does all operations in turn, and
// takes SOFTWARE_MEDIA_FRAME_US for each. A frame whose first byte is 0xee fails. Each session has
// eight sync points, which it uses in turn, and a wait of 0 ms times out three times. With
// SOFTWARE_MEDIA_CONST_INTERFACE, all surfaces share an interface that cannot be written.
#define MFX_DEPRECATED_OFF
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vpl/mfx.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { SYNC_POINTS = 8, TIMEOUTS = 3, BAD_FRAME = 0xee, NEW_HEADER = 0xdd, MAX_CHANNELS = 4 };
enum Component { DECODE, ENCODE, VPP, COMPONENTS };

typedef struct {
    uint64_t ready_at;
    int timeouts;
    bool fails;
} Task;

typedef struct {
    char magic[4];
    mfxU16 width, height;
    mfxU8 first_byte, padding[7];
} Packet;

struct _mfxSession {
    mfxSession scheduler;
    mfxVideoParam parameters[COMPONENTS];
    mfxFrameInfo channels[MAX_CHANNELS];
    mfxU32 channel_count;
    Task tasks[SYNC_POINTS];
    unsigned submitted;
    // The encoder keeps one frame back, as one that reorders does.
    bool holds_frame;
    Packet held;
};

typedef struct {
    mfxFrameSurface1 surface;
    mfxFrameSurfaceInterface interface;
    atomic_uint references;
    Task task;
    mfxU8 pixels[];
} Surface;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static uint64_t frame_nanos;
static _Atomic uint64_t engine_free_at;

__attribute__((constructor)) static void read_settings(void) {
    const char *micros = getenv("SOFTWARE_MEDIA_FRAME_US");
    frame_nanos = micros ? 1000 * strtoull(micros, NULL, 10) : 0;
}

static Task start_task(mfxU8 first_byte) {
    Task task = {.fails = first_byte == BAD_FRAME};
    if (frame_nanos > 0) {
        uint64_t time = now(), free_at = engine_free_at;
        engine_free_at = task.ready_at = (time > free_at ? time : free_at) + frame_nanos;
    }
    return task;
}

static mfxStatus await(Task *task, mfxU32 wait) {
    if (wait == 0 && task->timeouts++ < TIMEOUTS) {
        return MFX_WRN_IN_EXECUTION;
    }
    if (task->ready_at > 0) {
        struct timespec end = {task->ready_at / 1000000000, task->ready_at % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
    }
    return task->fails ? MFX_ERR_ABORTED : MFX_ERR_NONE;
}

static mfxSyncPoint sync_point_for(mfxSession session, Task task) {
    size_t index = session->scheduler->submitted++ % SYNC_POINTS;
    session->scheduler->tasks[index] = task;
    return (mfxSyncPoint)(index + 1);
}

mfxStatus MFXVideoCORE_SyncOperation(mfxSession session, mfxSyncPoint point, mfxU32 wait) {
    return point ? await(&session->scheduler->tasks[(size_t)point - 1], wait) : MFX_ERR_NULL_PTR;
}

static mfxStatus add_reference(mfxFrameSurface1 *surface) {
    ((Surface *)surface)->references++;
    return MFX_ERR_NONE;
}

static mfxStatus release(mfxFrameSurface1 *surface) {
    if (--((Surface *)surface)->references == 0) {
        free(surface);
    }
    return MFX_ERR_NONE;
}

static mfxStatus synchronize(mfxFrameSurface1 *surface, mfxU32 wait) {
    return await(&((Surface *)surface)->task, wait);
}

static mfxStatus map(mfxFrameSurface1 *surface, mfxU32 flags) {
    return flags & MFX_MAP_NOWAIT ? MFX_ERR_NONE : synchronize(surface, MFX_INFINITE);
}

static mfxStatus unmap(mfxFrameSurface1 *surface) { return MFX_ERR_NONE; }

static const mfxFrameSurfaceInterface INTERFACE = {.AddRef = add_reference,
                                                   .Release = release,
                                                   .Map = map,
                                                   .Unmap = unmap,
                                                   .Synchronize = synchronize};

static mfxStatus new_surface(mfxFrameInfo info, mfxFrameSurface1 **out) {
    size_t area = (size_t)info.Width * info.Height;
    Surface *made = calloc(1, sizeof *made + 2 * area + 1);
    made->interface = INTERFACE;
    made->references = 1;
    bool is_shared = getenv("SOFTWARE_MEDIA_CONST_INTERFACE");
    made->surface = (mfxFrameSurface1){
        .FrameInterface = is_shared ? (mfxFrameSurfaceInterface *)&INTERFACE : &made->interface,
        .Info = info,
        .Data = {.Y = made->pixels, .U = made->pixels + area, .Pitch = info.Width}};
    made->surface.Data.V = made->surface.Data.U + area / 4;
    *out = &made->surface;
    return MFX_ERR_NONE;
}

// Like Intel's runtime, it reaches its own surfaces through their interfaces.
static mfxU8 first_byte_of(mfxFrameSurface1 *surface) {
    if (surface->FrameInterface) {
        surface->FrameInterface->Map(surface, MFX_MAP_READ | MFX_MAP_NOWAIT);
    }
    return surface->Data.Y ? surface->Data.Y[0] : 0;
}

static Task produce(mfxFrameSurface1 *surface, mfxU8 first_byte) {
    Task task = start_task(first_byte);
    if (surface->Data.Y) {
        memset(surface->Data.Y, first_byte, surface->Info.Width);
    }
    if (surface->FrameInterface) {
        ((Surface *)surface)->task = task;
    }
    return task;
}

// Sessions. As in Intel's runtimes, some of these call other exported functions.

mfxStatus MFXInitEx(mfxInitParam par, mfxSession *session) {
    *session = calloc(1, sizeof **session);
    return MFXDisjoinSession(*session);
}

mfxStatus MFXInit(mfxIMPL impl, mfxVersion *version, mfxSession *session) {
    return MFXInitEx((mfxInitParam){.Implementation = impl}, session);
}

mfxStatus MFXInitialize(mfxInitializationParam par, mfxSession *session) {
    return MFXInitEx((mfxInitParam){0}, session);
}

mfxStatus MFXClose(mfxSession session) {
    if (session) {
        MFXDisjoinSession(session);
    }
    free(session);
    return MFX_ERR_NONE;
}

mfxStatus MFXJoinSession(mfxSession session, mfxSession child) {
    child->scheduler = session;
    return MFX_ERR_NONE;
}

mfxStatus MFXDisjoinSession(mfxSession session) {
    session->scheduler = session;
    return MFX_ERR_NONE;
}

mfxStatus MFXCloneSession(mfxSession session, mfxSession *clone) {
    MFXInit(MFX_IMPL_SOFTWARE, NULL, clone);
    (*clone)->scheduler = session;
    return MFX_ERR_NONE;
}

mfxStatus MFXQueryIMPL(mfxSession session, mfxIMPL *impl) {
    *impl = MFX_IMPL_SOFTWARE;
    return MFX_ERR_NONE;
}

#define VERSION                                                                                    \
    { .Major = MFX_VERSION_MAJOR, .Minor = MFX_VERSION_MINOR }

mfxStatus MFXQueryVersion(mfxSession session, mfxVersion *version) {
    *version = (mfxVersion)VERSION;
    return MFX_ERR_NONE;
}

mfxHDL *MFXQueryImplsDescription(mfxImplCapsDeliveryFormat format, mfxU32 *count) {
    static mfxAccelerationMode mode = MFX_ACCEL_MODE_NA;
    static mfxImplDescription description = {
        .Version.Version = MFX_IMPLDESCRIPTION_VERSION,
        .Impl = MFX_IMPL_TYPE_SOFTWARE,
        .ApiVersion = VERSION,
        .ImplName = "xputrace software runtime",
        .AccelerationModeDescription = {.NumAccelerationModes = 1, .Mode = &mode}};
    static mfxHDL descriptions[] = {&description};
    *count = format == MFX_IMPLCAPS_IMPLDESCSTRUCTURE;
    return *count ? descriptions : NULL;
}

// What the three components have in common.

static mfxStatus request_surfaces(mfxFrameInfo info, mfxU16 type, mfxFrameAllocRequest *request) {
    *request = (mfxFrameAllocRequest){.Info = info, .NumFrameMin = 8, .NumFrameSuggested = 8};
    request->Type = type | MFX_MEMTYPE_SYSTEM_MEMORY | MFX_MEMTYPE_EXTERNAL_FRAME;
    return MFX_ERR_NONE;
}

static mfxStatus copy_parameters(const mfxVideoParam *from, mfxVideoParam *to) {
    if (from) {
        to->vpp = from->vpp;
        to->AsyncDepth = from->AsyncDepth;
        to->IOPattern = from->IOPattern;
    }
    return MFX_ERR_NONE;
}

// A size that is no multiple of 16 gets a warning.
static mfxStatus configure(mfxVideoParam *own, enum Component component, mfxVideoParam *given) {
    if (!given) {
        return MFX_ERR_NULL_PTR;
    }
    copy_parameters(given, own);
    if (component == ENCODE) {
        own->mfx.BufferSizeInKB = 64;
    }
    return given->mfx.FrameInfo.Width % 16 ? MFX_WRN_INCOMPATIBLE_VIDEO_PARAM : MFX_ERR_NONE;
}

#define COMPONENT(NAME)                                                                            \
    mfxStatus MFXVideo##NAME##_Init(mfxSession session, mfxVideoParam *par) {                      \
        return configure(&session->parameters[NAME], NAME, par);                                   \
    }                                                                                              \
    mfxStatus MFXVideo##NAME##_Reset(mfxSession session, mfxVideoParam *par) {                     \
        return configure(&session->parameters[NAME], NAME, par);                                   \
    }                                                                                              \
    mfxStatus MFXVideo##NAME##_Query(mfxSession session, mfxVideoParam *in, mfxVideoParam *out) {  \
        return copy_parameters(in, out);                                                           \
    }                                                                                              \
    mfxStatus MFXVideo##NAME##_GetVideoParam(mfxSession session, mfxVideoParam *par) {             \
        return copy_parameters(&session->parameters[NAME], par);                                   \
    }                                                                                              \
    mfxStatus MFXVideo##NAME##_Close(mfxSession session) { return MFX_ERR_NONE; }
COMPONENT(DECODE)
COMPONENT(ENCODE)
COMPONENT(VPP)

#define SURFACES(NAME, info)                                                                       \
    mfxStatus MFXMemory_GetSurfaceFor##NAME(mfxSession session, mfxFrameSurface1 **surface) {      \
        return new_surface(session->parameters info, surface);                                     \
    }
SURFACES(Decode, [DECODE].mfx.FrameInfo)
SURFACES(Encode, [ENCODE].mfx.FrameInfo)
SURFACES(VPP, [VPP].vpp.In)
SURFACES(VPPOut, [VPP].vpp.Out)

// Decoding.

static bool peek(mfxBitstream *bits, Packet *packet) {
    return bits && bits->DataLength >= sizeof *packet &&
           memcpy(packet, bits->Data + bits->DataOffset, sizeof *packet);
}

static bool take(mfxBitstream *bits, Packet *packet) {
    if (!peek(bits, packet)) {
        return false;
    }
    bits->DataOffset += sizeof *packet;
    bits->DataLength -= sizeof *packet;
    return true;
}

mfxStatus MFXVideoDECODE_DecodeHeader(mfxSession session, mfxBitstream *bits, mfxVideoParam *par) {
    Packet packet;
    if (!peek(bits, &packet)) {
        return MFX_ERR_MORE_DATA;
    }
    par->mfx.FrameInfo = (mfxFrameInfo){.FourCC = MFX_FOURCC_NV12,
                                        .ChromaFormat = MFX_CHROMAFORMAT_YUV420,
                                        .PicStruct = MFX_PICSTRUCT_PROGRESSIVE,
                                        .FrameRateExtN = 30,
                                        .FrameRateExtD = 1,
                                        .Width = (packet.width + 15) & ~15,
                                        .Height = (packet.height + 15) & ~15,
                                        .CropW = packet.width,
                                        .CropH = packet.height};
    return MFX_ERR_NONE;
}

mfxStatus MFXVideoDECODE_QueryIOSurf(mfxSession session, mfxVideoParam *par,
                                     mfxFrameAllocRequest *request) {
    return request_surfaces(par->mfx.FrameInfo, MFX_MEMTYPE_FROM_DECODE, request);
}

mfxStatus MFXVideoDECODE_DecodeFrameAsync(mfxSession session, mfxBitstream *bits,
                                          mfxFrameSurface1 *work, mfxFrameSurface1 **out,
                                          mfxSyncPoint *point) {
    // These two leave the outputs as they were.
    if (work && work->Data.Locked) {
        return work->Data.Locked == 1 ? MFX_ERR_MORE_SURFACE : MFX_WRN_DEVICE_BUSY;
    }
    Packet packet;
    *point = NULL;
    if (!take(bits, &packet)) {
        return MFX_ERR_MORE_DATA;
    }
    if (!(*out = work)) {
        new_surface(session->parameters[DECODE].mfx.FrameInfo, out);
    } else if (work->FrameInterface) {
        add_reference(work);
    }
    *point = sync_point_for(session, produce(*out, packet.first_byte));
    return MFX_ERR_NONE;
}

mfxStatus MFXVideoDECODE_VPP_Init(mfxSession session, mfxVideoParam *par,
                                  mfxVideoChannelParam **channels, mfxU32 count) {
    if (count >= MAX_CHANNELS) {
        return MFX_ERR_UNSUPPORTED;
    }
    session->channel_count = count + 1;
    for (mfxU32 i = 0; i <= count; i++) {
        session->channels[i] = i == 0 ? par->mfx.FrameInfo : channels[i - 1]->VPP;
    }
    return MFX_ERR_NONE;
}

static mfxStatus release_array(mfxSurfaceArray *array) {
    free(array);
    return MFX_ERR_NONE;
}

mfxStatus MFXVideoDECODE_VPP_DecodeFrameAsync(mfxSession session, mfxBitstream *bits, mfxU32 *skip,
                                              mfxU32 skip_count, mfxSurfaceArray **out) {
    Packet packet;
    if (!take(bits, &packet)) {
        return MFX_ERR_MORE_DATA;
    }
    if (packet.first_byte == NEW_HEADER) {
        return MFX_WRN_VIDEO_PARAM_CHANGED;
    }
    mfxSurfaceArray *array = *out = malloc(sizeof *array + MAX_CHANNELS * sizeof(void *));
    *array = (mfxSurfaceArray){.Release = release_array,
                               .Surfaces = (mfxFrameSurface1 **)(array + 1),
                               .NumSurfaces = session->channel_count};
    for (mfxU32 i = 0; i < array->NumSurfaces; i++) {
        new_surface(session->channels[i], &array->Surfaces[i]);
        produce(array->Surfaces[i], packet.first_byte);
    }
    return MFX_ERR_NONE;
}

// Processing.

mfxStatus MFXVideoVPP_QueryIOSurf(mfxSession session, mfxVideoParam *par,
                                  mfxFrameAllocRequest requests[2]) {
    request_surfaces(par->vpp.In, MFX_MEMTYPE_FROM_VPPIN, &requests[0]);
    return request_surfaces(par->vpp.Out, MFX_MEMTYPE_FROM_VPPOUT, &requests[1]);
}

// An interlaced frame asks for another surface, having made one frame.
mfxStatus MFXVideoVPP_RunFrameVPPAsync(mfxSession session, mfxFrameSurface1 *in,
                                       mfxFrameSurface1 *out, mfxExtVppAuxData *aux,
                                       mfxSyncPoint *point) {
    if (!in) {
        return MFX_ERR_MORE_DATA;
    }
    *point = sync_point_for(session, produce(out, first_byte_of(in)));
    return in->Info.PicStruct == MFX_PICSTRUCT_FIELD_TFF ? MFX_ERR_MORE_SURFACE : MFX_ERR_NONE;
}

mfxStatus MFXVideoVPP_ProcessFrameAsync(mfxSession session, mfxFrameSurface1 *in,
                                        mfxFrameSurface1 **out) {
    if (!in) {
        return MFX_ERR_MORE_DATA;
    }
    new_surface(session->parameters[VPP].vpp.Out, out);
    produce(*out, first_byte_of(in));
    return MFX_ERR_NONE;
}

// Encoding.

mfxStatus MFXVideoENCODE_QueryIOSurf(mfxSession session, mfxVideoParam *par,
                                     mfxFrameAllocRequest *request) {
    return request_surfaces(par->mfx.FrameInfo, MFX_MEMTYPE_FROM_ENCODE, request);
}

mfxStatus MFXVideoENCODE_EncodeFrameAsync(mfxSession session, mfxEncodeCtrl *control,
                                          mfxFrameSurface1 *in, mfxBitstream *bits,
                                          mfxSyncPoint *point) {
    Packet packet = session->held;
    bool has_packet = session->holds_frame;
    mfxU32 end = bits->DataOffset + bits->DataLength;
    *point = NULL;
    if (has_packet && end + sizeof packet > bits->MaxLength) {
        return MFX_ERR_NOT_ENOUGH_BUFFER;
    }
    if ((session->holds_frame = in != NULL)) {
        mfxFrameInfo info = session->parameters[ENCODE].mfx.FrameInfo;
        session->held =
            (Packet){{'S', 'O', 'F', 'T'}, info.CropW, info.CropH, first_byte_of(in), {0}};
    }
    if (!has_packet) {
        return MFX_ERR_MORE_DATA;
    }
    memcpy(bits->Data + end, &packet, sizeof packet);
    bits->DataLength += sizeof packet;
    bits->FrameType = MFX_FRAMETYPE_I;
    *point = sync_point_for(session, start_task(packet.first_byte));
    return MFX_ERR_NONE;
}

// Dispatchers refuse a runtime that lacks one of these.

#define ANSWER(status, name, ...)                                                                  \
    mfxStatus name(__VA_ARGS__) { return status; }
#define ACCEPT(name, ...) ANSWER(MFX_ERR_NONE, name, mfxSession session, ##__VA_ARGS__)
#define REFUSE(name, ...) ANSWER(MFX_ERR_UNSUPPORTED, name, mfxSession session, ##__VA_ARGS__)
ANSWER(MFX_ERR_NONE, MFXReleaseImplDescription, mfxHDL description)
ANSWER(MFX_ERR_NOT_FOUND, MFXVideoCORE_GetHandle, mfxSession session, mfxHandleType type,
       mfxHDL *out)
ACCEPT(MFXSetPriority, mfxPriority priority)
ACCEPT(MFXVideoCORE_SetFrameAllocator, mfxFrameAllocator *allocator)
ACCEPT(MFXVideoCORE_SetHandle, mfxHandleType type, mfxHDL handle)
ACCEPT(MFXVideoDECODE_VPP_Close)
REFUSE(MFXGetPriority, mfxPriority *priority)
REFUSE(MFXVideoCORE_QueryPlatform, mfxPlatform *platform)
REFUSE(MFXVideoDECODE_GetDecodeStat, mfxDecodeStat *stat)
REFUSE(MFXVideoDECODE_GetPayload, mfxU64 *stamp, mfxPayload *payload)
REFUSE(MFXVideoDECODE_SetSkipMode, mfxSkipMode mode)
REFUSE(MFXVideoDECODE_VPP_GetChannelParam, mfxVideoChannelParam *par, mfxU32 channel)
REFUSE(MFXVideoDECODE_VPP_Reset, mfxVideoParam *par, mfxVideoChannelParam **all, mfxU32 count)
REFUSE(MFXVideoENCODE_GetEncodeStat, mfxEncodeStat *stat)
REFUSE(MFXVideoVPP_GetVPPStat, mfxVPPStat *stat)

// Those of Media SDK alone.

#define SUBMIT(name, ...)                                                                          \
    mfxStatus name(mfxSession session, __VA_ARGS__, mfxSyncPoint *point) {                         \
        *point = sync_point_for(session, start_task(0));                                           \
        return MFX_ERR_NONE;                                                                       \
    }
#define HALF_ENCODER(NAME)                                                                         \
    ACCEPT(MFXVideo##NAME##_Init)                                                                  \
    SUBMIT(MFXVideo##NAME##_ProcessFrameAsync, void *in, void *out)                                \
    REFUSE(MFXVideo##NAME##_Query)                                                                 \
    REFUSE(MFXVideo##NAME##_QueryIOSurf)                                                           \
    REFUSE(MFXVideo##NAME##_Reset)                                                                 \
    REFUSE(MFXVideo##NAME##_Close)                                                                 \
    REFUSE(MFXVideo##NAME##_GetVideoParam)
HALF_ENCODER(ENC)
HALF_ENCODER(PAK)
SUBMIT(MFXVideoUSER_ProcessFrameAsync, void *in, mfxU32 in_count, void *out, mfxU32 out_count)
REFUSE(MFXDoWork)
REFUSE(MFXVideoCORE_SetBufferAllocator)
REFUSE(MFXVideoUSER_GetPlugin)
REFUSE(MFXVideoUSER_Register)
REFUSE(MFXVideoUSER_Unregister)

mfxStatus MFXVideoVPP_RunFrameVPPAsyncEx(mfxSession session, mfxFrameSurface1 *in,
                                         mfxFrameSurface1 *work, mfxFrameSurface1 **out,
                                         mfxSyncPoint *point) {
    *point = sync_point_for(session, produce(*out = work, first_byte_of(in)));
    return MFX_ERR_NONE;
}
