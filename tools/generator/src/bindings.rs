//! Makes the source of `ze-sys`.

use std::path::Path;

use anyhow::{Context, Result};
use bindgen::{CodegenConfig, EnumVariation, RustEdition, RustTarget};

const SOURCE: &str = "\
#include <ze_ddi.h>
#include <zet_ddi.h>
#include <zes_ddi.h>
#include <zer_ddi.h>
#include <ze_ddi_common.h>
";

/// The `*_cb_params_t` structs belong to the API itself, and stay.
const TRACING_LAYER_TYPES: &str =
    "ze_pfn.*Cb_t|_?ze_.*([^b]|[^c]b)_params_t|_?ze_(.*_)?callbacks_t";

/// Rust for the types and constants of the Level Zero headers under `include`.
pub fn generate(include: &Path) -> Result<String> {
    let folder = include.join("level_zero");
    let target = RustTarget::stable(88, 0).ok().context("bindgen lacks Rust 1.88")?;
    let bindings = bindgen::builder()
        .header_contents("level_zero.h", SOURCE)
        .clang_arg(format!("-I{}", folder.display()))
        .rust_target(target)
        .rust_edition(RustEdition::Edition2024)
        .with_codegen_config(CodegenConfig::TYPES | CodegenConfig::VARS)
        .allowlist_item("_?(ze[str]?|ZE[STR]?)_.*")
        .blocklist_type(TRACING_LAYER_TYPES)
        .raw_line("pub type ze_callbacks_t = ::core::ffi::c_void;")
        .default_enum_style(EnumVariation::Consts)
        .prepend_enum_name(false)
        .derive_default(true)
        .use_core()
        .generate_comments(false)
        .layout_tests(false)
        .disable_header_comment()
        .generate()
        .with_context(|| format!("cannot read the Level Zero headers in {}", folder.display()))?;
    Ok(bindings.to_string())
}
