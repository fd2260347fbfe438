//! Runs small kernels through the emulator, against values computed in Rust or the fault that they should have.

mod compiled;
mod driver;
mod faults;
mod floats;
mod harness;
mod integers;
mod loading;
mod memory;
mod warps;
