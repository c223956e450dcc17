mod bindings;

fn main() -> anyhow::Result<()> {
    let folder = std::env::args().nth(1).unwrap_or_default();
    std::fs::write(
        "ze-sys/src/generated.rs",
        bindings::generate(folder.as_ref())?,
    )?;
    Ok(())
}
