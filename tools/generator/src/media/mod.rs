//! The part of the table for oneVPL and for Media SDK, which came before it.

use std::path::Path;

use anyhow::{Context, Result};
use xputrace_schema::{Api, Constant, Direction, Entry, Linkage, Pointee, Repr, Scalar, Type};

use crate::c::{self, CType, Declarations, Member};
use crate::describe::{Conventions, Describer};
use crate::overrides::{Overrides, whole_name};

/// The two functions are members of `mfxFrameSurfaceInterface`, which have no names of their own.
const VPL: &str = "\
#include <vpl/mfx.h>
mfxStatus MFXFrameSurface_Synchronize(mfxHDL surface, mfxU32 wait);
mfxStatus MFXFrameSurface_Map(mfxHDL surface, mfxU32 flags);
";
const MEDIA_SDK: &str = "\
#include <mfx/mfxvideo.h>
#include <mfx/mfxenc.h>
#include <mfx/mfxpak.h>
#include <mfx/mfxplugin.h>
";

/// Declared, but in no library for Linux.
const ABSENT: &str = "MFXQueryAdapters.*|MFXAudio(CORE|..CODE|USER_(Reg|Unreg|Process)).*";
/// Only runtimes have these.
const NOT_IN_DISPATCHERS: &str = "MFXFrameSurface_.*|MFXInitialize|MFX(QueryImpls|ReleaseImpl).*";

/// The structs that pointers are followed to, and those in them, with the fields that are stored.
/// None of those leads to a frame's or a bitstream's bytes.
const STORED: &[(&str, &str)] = &[
    ("mfxBitstream", "TimeStamp|Data(Offset|Length)|MaxLength|FrameType"),
    ("mfxEncodeCtrl", "SkipFrame|QP|FrameType|NumExtParam|NumPayload"),
    ("mfxFrameData", "TimeStamp|FrameOrder"),
    ("mfxFrameInfo", "FourCC|Width|Height|Crop.|FrameRateExt.|PicStruct|ChromaFormat"),
    ("mfxFrameSurface1", "Info|Data"),
    ("mfxInfoMFX", "FrameInfo|Codec.*"),
    ("mfxInitializationParam", "AccelerationMode|NumExtParam|VendorImplID"),
    ("mfxPayload", "NumBit|Type|BufSize"),
    ("mfxSurfaceArray", "(Num)?Surfaces"),
    ("mfx(Decode|Encode|VPP)Stat|mfxFrameAllocRequest|mfxPlatform|mfxPluginUID", ".*"),
    ("mfxVersion|mfxVideo(Channel)?Param", ".*"),
];

/// Each is the prefix of some constants that no enum names.
const GROUPS: &[&str] = &[
    "CHROMAFORMAT",
    "CODEC",
    "FOURCC",
    "FRAMETYPE",
    "IMPL",
    "IOPATTERN",
    "PICSTRUCT",
    "RATECONTROL",
];

/// What oneVPL declares, and what Media SDK does.
pub fn read(vpl: &Path, media_sdk: &Path) -> Result<[Declarations; 2]> {
    let mut both =
        [c::parse("vpl.c", VPL, &[vpl])?, c::parse("media_sdk.c", MEDIA_SDK, &[media_sdk])?];
    let absent = whole_name(ABSENT)?;
    for declarations in &mut both {
        declarations.functions.retain(|name, _| !absent.is_match(name));
        add_union_members(declarations).context("the headers lack mfxVideoParam")?;
        for group in GROUPS {
            let prefix = format!("MFX_{group}_");
            let constants = declarations.loose_constants.iter();
            let members = constants.filter(|constant| constant.name.starts_with(&prefix));
            declarations.enums.insert(format!("MFX_{group}"), members.cloned().collect());
        }
    }
    Ok(both)
}

/// `mfxVideoParam` holds a union. This adds it as an encoder reads it, and as VPP does.
fn add_union_members(declarations: &mut Declarations) -> Option<()> {
    let structs = &mut declarations.structs;
    structs.insert("mfxInfoMFX_encode".into(), structs.get("mfxInfoMFX")?.clone());
    for (suffix, field, name) in
        [("encode", "mfx", "mfxInfoMFX_encode"), ("vpp", "vpp", "mfxInfoVPP")]
    {
        let (mut layout, size) = (structs.get("mfxVideoParam")?.clone(), structs.get(name)?.size);
        let (_, member) = layout.fields.iter_mut().find(|(_, member)| member.name == "mfx")?;
        (member.name, member.ty) = (field.into(), CType::Struct { name: name.into(), size });
        structs.insert(format!("mfxVideoParam_{suffix}"), layout);
    }
    Some(())
}

pub fn describe([vpl, media_sdk]: &[Declarations; 2]) -> Result<Vec<Entry>> {
    let mut all = Declarations::default();
    for declarations in [media_sdk, vpl] {
        all.functions.extend(declarations.functions.clone());
        all.structs.extend(declarations.structs.clone());
        all.enums.extend(declarations.enums.clone());
    }
    let mut followed = Vec::new();
    for (owners, fields) in STORED {
        let (owners, fields) = (whole_name(owners)?, whole_name(fields)?);
        for (name, layout) in all.structs.iter_mut().filter(|(name, _)| owners.is_match(name)) {
            layout.fields.retain(|(_, field)| fields.is_match(&field.name));
            followed.push(name.clone());
        }
    }
    let conventions = Media { declarations: &all, followed };
    let overrides = Overrides::parse(&[include_str!("overrides.txt")])?;
    let mut describer = Describer::new(&conventions, &all, overrides);
    let of_runtimes = whole_name(NOT_IN_DISPATCHERS)?;
    for name in all.functions.keys() {
        let is_exported = !of_runtimes.is_match(name);
        describer
            .add_function(name, if is_exported { Linkage::Exported } else { Linkage::Extension })?;
    }
    describer.finish(Vec::new())
}

struct Media<'a> {
    declarations: &'a Declarations,
    followed: Vec<String>,
}

impl Conventions for Media<'_> {
    const API: Api = Api::Media;
    const STATUS: &'static str = "mfxStatus";

    fn integer(&self, ty: &CType, repr: Repr) -> Option<Scalar> {
        ty.is_alias_of("mfxIMPL").then(|| Scalar::Enum(repr, "MFX_IMPL".into()))
    }

    /// Nothing is `const` here, and most structs go both ways. They count as inputs, which are
    /// read whatever the result.
    fn pointer_param(&self, params: &[Member], index: usize) -> Option<Type> {
        let pointer = |direction, to| Type::Pointer(direction, Box::new(Pointee::One(to)));
        let structure = |ty: &CType| match ty.resolved() {
            CType::Struct { name, .. } if self.followed.contains(name) => self.value(ty),
            _ => None,
        };
        let (to, is_const) = params[index].ty.pointee()?;
        let is_output = ["request", "stat", "platform", "version"].contains(&&*params[index].name);
        if let Some(to) = structure(to) {
            return Some(pointer(if is_output { Direction::Out } else { Direction::In }, to));
        }
        let output = match to.pointee().and_then(|(to, _)| structure(to)) {
            Some(to) => pointer(Direction::In, to),
            None => Type::Scalar(self.scalar(to).filter(|_| !is_const)?),
        };
        Some(pointer(Direction::Out, output))
    }

    fn pointer_field(&self, _: &Member) -> Option<Type> {
        None
    }

    fn constants(&self, enumeration: &str) -> Option<Vec<Constant>> {
        let constants = self.declarations.enums.get(enumeration)?.iter();
        let constant = |found: &c::Enumerator| Constant {
            name: found.name.clone(),
            value: found.value,
            answer: None,
        };
        Some(constants.map(constant).collect())
    }

    fn stype(&self, _: &str) -> Option<u32> {
        None
    }
}
