//! Generates the gRPC code from `proto/`, without needing protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["plugin.proto"], ["proto"])?;
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".plugin.Chunk.data")
        .compile_fds(descriptors)?;
    Ok(())
}
