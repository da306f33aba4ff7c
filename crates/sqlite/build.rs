//! Keeps the extension mapped for good: threads, destructors and SQLite's lists point into it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
