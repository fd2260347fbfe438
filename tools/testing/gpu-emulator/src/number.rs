//! PTX's scalar types, and exact conversion between their bits and numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float(Format),
    /// Two 16-bit floats in a word.
    Pair(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
}

impl Type {
    pub const PREDICATE: Self = Self { class: Class::Predicate, bits: 1 };
    pub const U32: Self = Self { class: Class::Unsigned, bits: 32 };

    pub fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name {
            "pred" => (Class::Predicate, 1),
            "f16" => (Class::Float(F16), 16),
            "f32" => (Class::Float(F32), 32),
            "f64" => (Class::Float(F64), 64),
            "f16x2" => (Class::Pair(F16), 32),
            _ => match name.split_at_checked(1)? {
                ("b", bits @ ("8" | "16" | "32" | "64")) => (Class::Bits, bits.parse().ok()?),
                ("u", bits @ ("8" | "16" | "32" | "64")) => (Class::Unsigned, bits.parse().ok()?),
                ("s", bits @ ("8" | "16" | "32" | "64")) => (Class::Signed, bits.parse().ok()?),
                _ => return None,
            },
        };
        Some(Self { class, bits })
    }

    pub fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    pub fn signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) | Class::Pair(format) => Some(format),
            _ => None,
        }
    }

    /// The low bits of `value`, extended by the type's sign.
    #[inline(always)]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        if self.signed() { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
    }

    pub fn integer(self, value: u64) -> i128 {
        if self.signed() { i128::from(self.extend(value) as i64) } else { i128::from(self.extend(value)) }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let limit = 1 << (self.bits - u32::from(self.signed()));
        value.clamp(if self.signed() { -limit } else { 0 }, limit - 1) as u64
    }
}

/// A binary floating-point format, by the bits of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u32,
    fraction: u32,
}

pub const F16: Format = Format { exponent: 5, fraction: 10 };
pub const F32: Format = Format { exponent: 8, fraction: 23 };
pub const F64: Format = Format { exponent: 11, fraction: 52 };

impl Format {
    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    /// The power of two of the smallest subnormal.
    fn least(self) -> i32 {
        2 - (1 << (self.exponent - 1)) - self.fraction as i32
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            F16 => f64::from(widen_half(bits as u16)),
            F64 => f64::from_bits(bits),
            _ => f64::from(f32::from_bits(bits as u32)),
        }
    }

    pub fn encode(self, value: f64) -> u64 {
        if value.is_nan() {
            return self.sign() - 1;
        }
        if value.is_infinite() {
            return self.infinity() | if value < 0.0 { self.sign() } else { 0 };
        }
        let field = (value.to_bits() >> 52 & 0x7ff) as i32;
        let magnitude = value.to_bits() & ((1 << 52) - 1) | u64::from(field != 0) << 52;
        self.round(value.is_sign_negative(), magnitude, field.max(1) - 1075)
    }

    /// The bits of `magnitude * 2^power`, rounded once, to nearest.
    pub fn round(self, negative: bool, magnitude: u64, power: i32) -> u64 {
        let sign = if negative { self.sign() } else { 0 };
        let Some(top) = magnitude.checked_ilog2() else { return sign };
        let unit = (power + top as i32 - self.fraction as i32).max(self.least());
        let dropped = (unit - power).clamp(0, 100);
        let exact = u128::from(magnitude) << (power - unit).max(0);
        let (kept, twice_rest, whole) = (exact >> dropped, (exact & ((1 << dropped) - 1)) * 2, 1 << dropped);
        let increment = twice_rest + (kept & 1) > whole;
        // The leading bit of `kept` adds one to the exponent field, and so does a carry out of the fraction.
        let bits = (((unit - self.least()) as u64) << self.fraction) + kept as u64 + u64::from(increment);
        sign | bits.min(self.infinity())
    }
}

/// Free of branches and calls, so that a loop of it vectorises.
#[inline(always)]
pub fn widen_half(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7fff);
    let wide = match magnitude {
        0..0x400 => (magnitude as f32 / 16_777_216.0).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + ((127 - 15) << 23),
        _ => magnitude << 13 | 0x7f80_0000,
    };
    f32::from_bits(wide | u32::from(bits & 0x8000) << 16)
}

/// `a * b + c` for factors of at most 26 bits, rounded to odd so that a narrower format can round it again.
pub fn fused_for_narrowing(a: f64, b: f64, c: f64) -> f64 {
    let product = a * b;
    let sum = product + c;
    let part = sum - product;
    let error = (product - (sum - part)) + (c - part);
    match sum.is_finite() && error != 0.0 && sum.to_bits() & 1 == 0 {
        true if error > 0.0 => sum.next_up(),
        true => sum.next_down(),
        false => sum,
    }
}

/// The lesser value, where -0 is below +0 and a NaN loses to a number.
#[inline(always)]
pub fn minimum(a: f64, b: f64) -> f64 {
    if a < b || b.is_nan() || (a == b && a.is_sign_negative()) { a } else { b }
}
