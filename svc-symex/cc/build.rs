//! Compiles the C runtime into an archive that the executable embeds.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=runtime");
    let mut sources = Vec::new();
    for entry in std::fs::read_dir("runtime")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "c") {
            sources.push(path);
        }
    }
    sources.sort();
    cc::Build::new()
        .files(sources)
        .opt_level(2)
        .debug(false)
        .pic(true)
        .flags(["-g0", "-fno-lto", "-fvisibility=hidden", "-fasynchronous-unwind-tables"])
        // The runtime's loops must not become library calls, which AddressSanitizer would check.
        .flag("-fno-builtin")
        .flag_if_supported("-fno-tree-loop-distribute-patterns")
        .cargo_metadata(false)
        .compile("inquest_runtime");
    Ok(())
}
