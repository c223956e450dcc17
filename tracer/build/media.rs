//! The hooks of `src/media.rs`, in the notation of [`hooks`](crate::hooks).

use crate::hooks::Hooks;

pub const BEFORE: Hooks = &[
    (&["MFXVideoCORE_SyncOperation"], "let awaited = media::of_sync_point($session, $syncp);"),
    (
        &["MFXFrameSurface_Synchronize", "MFXFrameSurface_Map"],
        "let awaited = media::of_surface(#surface);",
    ),
    (&["MFXClose"], "let closing = media::closing($session);"),
];

pub const AFTER: Hooks = &[
    (
        &["MFXVideoCORE_SyncOperation", "MFXFrameSurface_Synchronize"],
        "media::waited(context, awaited, status as i32, ticks);",
    ),
    (
        &["MFXFrameSurface_Map"],
        "if status == 0 && media::map_waits($flags) { media::waited(context, awaited, 0, ticks); }",
    ),
    (&["MFXClose"], "media::closed($session, closing, status == 0);"),
];

/// After a call that did its work, even if with a warning.
pub const AFTER_WORK: Hooks = &[
    (&["MFXJoinSession"], "media::joined($session, $child)"),
    (&["MFXCloneSession"], "media::joined($session, *$clone)"),
    (&["MFXDisjoinSession"], "media::joined($session, $session)"),
    (
        &["MFXVideoDECODE_Init", "MFXVideoDECODE_Reset"],
        "media::configured($session, media::Kind::Decode, #par)",
    ),
    (
        &["MFXVideoDECODE_VPP_Init", "MFXVideoDECODE_VPP_Reset"],
        "media::configured($session, media::Kind::DecodeVpp, #decode_par)",
    ),
    (
        &["MFXVideoENCODE_Init", "MFXVideoENCODE_Reset"],
        "media::configured($session, media::Kind::Encode, #par)",
    ),
    (
        &["MFXVideoENC_Init", "MFXVideoENC_Reset"],
        "media::configured($session, media::Kind::Enc, #par)",
    ),
    (
        &["MFXVideoPAK_Init", "MFXVideoPAK_Reset"],
        "media::configured($session, media::Kind::Pak, #par)",
    ),
    (
        &[
            "MFXMemory_GetSurfaceForDecode",
            "MFXMemory_GetSurfaceForEncode",
            "MFXMemory_GetSurfaceForVPP",
            "MFXMemory_GetSurfaceForVPPOut",
        ],
        "media::handed_out(next, media::word(#surface))",
    ),
    (
        &["MFXVideoDECODE_DecodeFrameAsync"],
        "media::Submission { output: media::word(#surface_out), is_runtimes: #surface_work == 0, ..media::Submission::of(media::Kind::Decode) }.with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoENCODE_EncodeFrameAsync"],
        "media::Submission { input: #surface, ..media::Submission::of(media::Kind::Encode) }.with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoVPP_RunFrameVPPAsync"],
        "media::Submission { input: #in, output: #out, ..media::Submission::of(media::Kind::Vpp) }.with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoVPP_RunFrameVPPAsyncEx"],
        "media::Submission { input: #in, output: media::word(#surface_out), ..media::Submission::of(media::Kind::Vpp) }.with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoENC_ProcessFrameAsync"],
        "media::Submission::of(media::Kind::Enc).with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoPAK_ProcessFrameAsync"],
        "media::Submission::of(media::Kind::Pak).with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoUSER_ProcessFrameAsync"],
        "media::Submission::of(media::Kind::Other).with_sync_point(context, $session, #syncp)",
    ),
    (
        &["MFXVideoVPP_ProcessFrameAsync"],
        "media::made(context, $session, media::Kind::Vpp, #in, media::word(#out))",
    ),
    (
        &["MFXVideoDECODE_VPP_DecodeFrameAsync"],
        "media::made_channels(context, $session, media::word(#surf_array_out))",
    ),
];

/// The test of whether a call did its work.
pub fn has_outputs(function: &str) -> String {
    format!("xputrace_format::media::status::has_outputs({function:?}, status as i32)")
}
