//! Builds the shim over RocksDB's HyperClockCache, where RocksDB 7 is installed.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(hyperclock)");
    println!("cargo::rerun-if-changed=src/contenders/hyperclock.cc");
    #[cfg(feature = "rocksdb")]
    {
        let mut shim = cc::Build::new();
        shim.cpp(true).std("c++17").file("src/contenders/hyperclock.cc").cargo_warnings(false);
        if shim.try_compile("hyperclock").is_ok() {
            println!("cargo::rustc-link-lib=rocksdb");
            println!("cargo::rustc-cfg=hyperclock");
        } else {
            println!(
                "cargo::warning=HyperClockCache is left out: it needs a C++ compiler and \
                 librocksdb-dev 7.8. Once they are there, touch crates/peers/build.rs."
            );
        }
    }
}
