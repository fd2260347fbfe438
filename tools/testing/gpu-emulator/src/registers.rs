//! A warp's registers, and the loops that apply one scalar function to all 32 lanes.
//!
//! Everything is a row of 32 words: a 64-bit register is two rows, a predicate is a row of 0 and 1, and immediates and
//! special registers are rows that no instruction writes. The bits above a narrow value mean nothing.

pub const LANES: usize = 32;

/// One bit for each lane.
pub type Mask = u32;

/// Each lane's bit, as a table so that loops between masks and rows vectorise.
pub const LANE_BITS: [Mask; LANES] = {
    let (mut bits, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Row(pub [u32; LANES]);

/// The rows of a register. A narrow one reads its upper half from [`ZERO`] and writes it to [`SINK`].
#[derive(Clone, Copy)]
pub struct Register {
    pub low: u32,
    pub high: u32,
}

pub const ZERO: u32 = 0;
pub const SINK: u32 = 1;

/// The registers that an instruction writes and reads, each in the order of the text.
#[derive(Clone, Copy)]
pub struct Operands {
    pub results: [Register; 4],
    pub sources: [Register; 10],
}

impl Operands {
    pub const NONE: Self =
        Self { results: [Register { low: SINK, high: SINK }; 4], sources: [Register { low: ZERO, high: ZERO }; 10] };
}

pub struct Registers(pub Vec<Row>);

impl Registers {
    #[inline(always)]
    pub fn row(&self, row: u32) -> &[u32; LANES] {
        &self.0[row as usize].0
    }

    #[inline(always)]
    pub fn set_row(&mut self, row: u32, mask: Mask, values: &[u32; LANES]) {
        let row = &mut self.0[row as usize].0;
        if mask == Mask::MAX {
            *row = *values;
        } else {
            for lane in 0..LANES {
                let keep = if mask & LANE_BITS[lane] == 0 { u32::MAX } else { 0 };
                row[lane] = row[lane] & keep | values[lane] & !keep;
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, register: Register, lane: usize) -> u64 {
        u64::join(self.row(register.low)[lane], self.row(register.high)[lane])
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, lane: usize, value: u64) {
        (self.0[register.low as usize].0[lane], self.0[register.high as usize].0[lane]) = value.split();
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn truth(&self, row: u32) -> Mask {
        let row = self.row(row);
        mask_of(|lane| row[lane] & 1 != 0)
    }
}

#[inline(always)]
pub fn mask_of(holds: impl Fn(usize) -> bool) -> Mask {
    let mut bytes = [0u8; LANES];
    for (lane, byte) in bytes.iter_mut().enumerate() {
        *byte = u8::from(holds(lane));
    }
    // The multiplication gathers the low bits of eight bytes in the top one.
    let gather = |eight: [u8; 8]| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let eights = bytes.as_chunks().0;
    Mask::from_le_bytes([gather(eights[0]), gather(eights[1]), gather(eights[2]), gather(eights[3])])
}

#[inline(always)]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % LANES
}

#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Runs `work`, compiled for wide vectors and fused multiply-add where the processor has them.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both features.
        return unsafe { wide(work) };
    }
    #[inline(never)]
    fn plain<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    plain(work)
}

/// A value that one lane holds in `ROWS` rows.
pub trait Value: Copy + 'static {
    const ROWS: usize;
    fn join(low: u32, high: u32) -> Self;
    fn split(self) -> (u32, u32);
}

macro_rules! values {
    ($($type:ty: $rows:literal, $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            const ROWS: usize = $rows;
            #[inline(always)]
            fn join(low: u32, high: u32) -> Self {
                $from(if $rows == 2 { u64::from(high) << 32 | u64::from(low) } else { u64::from(low) })
            }
            #[inline(always)]
            fn split(self) -> (u32, u32) {
                let bits: u64 = $to(self);
                (bits as u32, (bits >> 32) as u32)
            }
        }
    )*};
}

values! {
    (): 0, |_| (), |()| 0;
    bool: 1, |x| x & 1 != 0, u64::from;
    u16: 1, |x| x as u16, u64::from;
    i16: 1, |x| x as i16, |x| x as u64;
    u32: 1, |x| x as u32, u64::from;
    i32: 1, |x| x as i32, |x| x as u64;
    u64: 2, |x| x, |x| x;
    i64: 2, |x| x as i64, |x| x as u64;
    f32: 1, |x| f32::from_bits(x as u32), |x: f32| u64::from(x.to_bits());
    f64: 2, f64::from_bits, f64::to_bits;
}

/// An instruction that touches only registers, and cannot fail.
pub type Compute = Box<dyn Fn(&mut Registers, &Operands, Mask) + Send + Sync>;

/// The vector loop for common instructions. `f` sees inactive lanes too, so it must accept any value.
pub fn ternary<A: Value, B: Value, C: Value, D: Value>(f: impl Fn(A, B, C) -> D + Send + Sync + 'static) -> Compute {
    #[inline(always)]
    fn rows<V: Value>(registers: &Registers, register: Register) -> (&[u32; LANES], &[u32; LANES]) {
        let low = if V::ROWS > 0 { registers.row(register.low) } else { &[0; LANES] };
        (low, if V::ROWS > 1 { registers.row(register.high) } else { &[0; LANES] })
    }
    Box::new(move |registers, operands, mask| {
        vectorised(
            #[inline(always)]
            || {
                let a = rows::<A>(registers, operands.sources[0]);
                let b = rows::<B>(registers, operands.sources[1]);
                let c = rows::<C>(registers, operands.sources[2]);
                let (mut low, mut high) = ([0; LANES], [0; LANES]);
                for i in 0..LANES {
                    let result = f(A::join(a.0[i], a.1[i]), B::join(b.0[i], b.1[i]), C::join(c.0[i], c.1[i]));
                    (low[i], high[i]) = result.split();
                }
                registers.set_row(operands.results[0].low, mask, &low);
                if D::ROWS > 1 {
                    registers.set_row(operands.results[0].high, mask, &high);
                }
            },
        )
    })
}

pub fn binary<A: Value, B: Value, D: Value>(f: impl Fn(A, B) -> D + Send + Sync + 'static) -> Compute {
    ternary(move |a, b, ()| f(a, b))
}

pub fn unary<A: Value, D: Value>(f: impl Fn(A) -> D + Send + Sync + 'static) -> Compute {
    ternary(move |a, (), ()| f(a))
}

/// The lane-by-lane loop for rare instructions, which costs little to compile: `S` sources give `R` results.
pub fn scalar<const S: usize, const R: usize>(f: impl Fn([u64; S]) -> [u64; R] + Send + Sync + 'static) -> Compute {
    Box::new(move |registers, operands, mask| {
        for lane in lanes(mask) {
            let results = f(std::array::from_fn(|i| registers.get(operands.sources[i], lane)));
            for (register, value) in operands.results.into_iter().zip(results) {
                registers.set(register, lane, value);
            }
        }
    })
}
