//! Links hand-built Worlds, and checks what the libraries do.

mod builder;
mod interface;
mod operations;
mod process;
mod runtime;
mod sample;
mod stress;
mod vectors;
