//! Gives the shared library the driver's soname, so that once it is loaded `dlopen("libcuda.so.1")` finds it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so.1");
}
