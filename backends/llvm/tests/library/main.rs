//! Links hand-built Worlds, and checks what the libraries do: through C programs, and in `runtime` through
//! `modelc-runtime`, whose own tests need no library.

mod builder;
mod interface;
mod operations;
mod platforms;
mod process;
mod runtime;
mod sample;
mod stress;
mod vectors;
