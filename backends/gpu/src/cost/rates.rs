//! The constants of the estimate, in a multiprocessor's cycles unless they are ratios.
//!
//! `examples/calibrate.rs` fits them to `sweep.csv`, which is from an H100.

macro_rules! rates {
    ($($(#[$doc:meta])* $name:ident = $value:expr,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Rates {
            $($(#[$doc])* pub $name: f64,)*
        }

        pub const RATES: Rates = Rates { $($name: $value,)* };

        impl Rates {
            pub const NAMES: &[&str] = &[$(stringify!($name),)*];

            pub fn values(&self) -> Vec<f64> {
                vec![$(self.$name,)*]
            }

            /// `factor` gets each one's place among the values.
            pub fn scaled(&self, factor: impl Fn(usize) -> f64) -> Rates {
                let mut factors = (0..).map(factor);
                Rates { $($name: self.$name * factors.next().unwrap(),)* }
            }
        }
    };
}

rates! {
    /// From the end of one kernel to the first work of the next.
    launch = 1640.0,
    /// To start each of a multiprocessor's blocks.
    block = 11.9,
    /// The delay to the next kernel if this one leaves no resources free.
    full = 145.0,
    /// To fetch each instruction of a stage for the first time.
    code = 1.31,
    /// From a block's start until its first stage has arrived.
    wave = 509.0,
    /// The fraction of the first stages' transfer time that nothing overlaps.
    filling = 0.101,
    /// The main loop's overhead for each stage.
    stage = 14.4,
    /// To issue a multiply-add or a dot product.
    scalar = 0.925,
    /// To issue an access to shared memory.
    access = 2.93,
    /// To issue any other instruction.
    other = 0.368,
    /// A tensor core's time for one product.
    tensor = 13.5,
    /// Shared memory's time for one wavefront, which accesses each bank once.
    wavefront = 0.887,
    /// Its time for each byte that is stored to it.
    stored_byte = 0.0184,
    /// To issue a chunk's `cp.async`, with its address arithmetic.
    copy = 1.99,
    /// To issue one of a chunk's loads.
    load = 7.41,
    /// To convert a chunk and store it.
    store = 11.5,
    /// To check a copy's or a load's guards.
    guard = 3.55,
    /// For each byte from the level 2 cache.
    byte = 0.00371,
    /// The extra for each byte when all multiprocessors fetch at once.
    crowded_byte = 0.0492,
    /// The bytes that each row of a panel wastes.
    short_row = 4.68,
    /// The fraction of bytes that chunks under 16 bytes waste.
    narrow = 0.351,
    /// The fraction of a convolution's input bytes that miss the level 1 cache.
    window = 0.829,
    /// For each byte of weights from the device's memory, which all multiprocessors share.
    weight_byte = 0.00345,
    /// From the request for a stage to its arrival.
    refill = 834.0,
    /// A block's barrier.
    barrier = 69.0,
    /// The slowdown of a warp that has no other warps to hide its latencies.
    lone_warp = 2.46,
    /// The wait for a load from shared memory.
    chain = 52.1,
    /// For each iteration of the epilogue, with its address arithmetic and store.
    epilogue_iteration = 40.8,
    /// For each of its operations on each result.
    operation = 0.97,
    /// To add one warp's partial sum to a result.
    share = 0.587,
    /// As `lone_warp`, in the epilogue.
    lone_warp_epilogue = 4.29,
}
