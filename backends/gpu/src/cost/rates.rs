//! The constants of the estimate, in a multiprocessor's cycles unless they are ratios.
//!
//! They are reckoned from an H100's specifications, and none is measured. `examples/calibrate.rs` fits them to a sweep.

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
    launch = 2500.0,
    /// To start each of a multiprocessor's blocks.
    block = 30.0,
    /// What the next kernel loses if this one leaves it no room.
    full = 400.0,
    /// To fetch each instruction of a stage for the first time.
    code = 1.0,
    /// From a block's start until its first stage has come.
    wave = 900.0,
    /// The ratio of the first stages' transfer that nothing hides.
    filling = 0.2,
    /// The instructions of each trip of the loop, beside its work.
    stage = 15.0,
    /// To issue a multiply-add or a dot product.
    scalar = 1.2,
    /// To issue an access to shared memory.
    access = 1.5,
    /// To issue any other instruction.
    other = 1.0,
    /// A tensor core's time for one product.
    tensor = 3.5,
    /// Shared memory's time for one turn of its banks.
    wavefront = 1.0,
    /// Its time for each byte that a stage brings.
    stored_byte = 0.008,
    /// To issue the copy of an item, with its address.
    copy = 5.0,
    /// To issue one of an item's loads.
    load = 3.0,
    /// To work an item out and store it.
    store = 4.0,
    /// To check a copy's or a load's guards.
    guard = 5.0,
    /// For each byte from the level 2 cache.
    byte = 0.016,
    /// What that gains when every multiprocessor fetches.
    crowded_byte = 0.008,
    /// The bytes that each row of a panel wastes.
    short_row = 24.0,
    /// The ratio of bytes that items under 16 bytes waste.
    narrow = 0.5,
    /// The ratio of a window's bytes that miss the level 1 cache.
    window = 0.8,
    /// For each byte of weights from the device's memory, which all multiprocessors share.
    weight_byte = 0.0008,
    /// From the request for a stage to its arrival.
    refill = 700.0,
    /// A block's barrier.
    barrier = 60.0,
    /// The ratio by which a warp that has a scheduler to itself issues more slowly.
    lone_warp = 1.5,
    /// The wait for a load from shared memory.
    chain = 25.0,
    /// For each of the epilogue's turns, with its address and store.
    epilogue_iteration = 25.0,
    /// For each of its operations on each result.
    operation = 1.0,
    /// To add one warp's share to a result.
    share = 1.0,
    /// As `lone_warp`, in the epilogue.
    lone_warp_epilogue = 2.5,
}
