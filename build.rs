//! Generates the gRPC code from `proto/`, without needing protoc, and sets how the binary is linked.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["plugin.proto"], ["proto"])?;
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".plugin.Chunk.data")
        .compile_fds(descriptors)?;
    link_at_a_fixed_address();
    Ok(())
}

/// The binary starts three times per release, as helmfile's `helm`. Relocating its tables would take
/// most of each start. The stack, heap and libraries are still placed at random.
#[allow(
    clippy::disallowed_methods,
    reason = "cargo's way to describe the target"
)]
fn link_at_a_fixed_address() {
    let target = |name| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" {
        if target("FEATURE").contains("crt-static") {
            println!("cargo::rustc-link-arg-bins=-static");
        }
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
