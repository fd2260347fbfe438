//! Element types and single values of them.

use std::fmt;

use half::{bf16, f16};

/// The type of an element. A `Bool` is stored as one byte, 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    pub const ALL: [Type; 13] = {
        use Type::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64]
    };

    /// The name in text, the size in bytes, and the number that ONNX and `modelc.h` share.
    const fn properties(self) -> (&'static str, usize, i32) {
        match self {
            Type::Bool => ("bool", 1, 9),
            Type::I8 => ("i8", 1, 3),
            Type::I16 => ("i16", 2, 5),
            Type::I32 => ("i32", 4, 6),
            Type::I64 => ("i64", 8, 7),
            Type::U8 => ("u8", 1, 2),
            Type::U16 => ("u16", 2, 4),
            Type::U32 => ("u32", 4, 12),
            Type::U64 => ("u64", 8, 13),
            Type::F16 => ("f16", 2, 10),
            Type::Bf16 => ("bf16", 2, 16),
            Type::F32 => ("f32", 4, 1),
            Type::F64 => ("f64", 8, 11),
        }
    }

    pub const fn name(self) -> &'static str {
        self.properties().0
    }

    pub const fn bytes(self) -> usize {
        self.properties().1
    }

    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// The number that ONNX and `modelc.h` give this type.
    pub const fn code(self) -> i32 {
        self.properties().2
    }

    pub fn from_name(name: &str) -> Option<Type> {
        Type::ALL.into_iter().find(|ty| ty.name() == name)
    }

    pub fn from_code(code: i32) -> Option<Type> {
        Type::ALL.into_iter().find(|ty| ty.code() == code)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::Bf16 | Type::F32 | Type::F64)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self, Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The type that arithmetic happens in: 16-bit floats are only stored and converted.
    pub const fn computed(self) -> Type {
        if matches!(self, Type::F16 | Type::Bf16) { Type::F32 } else { self }
    }

    /// The least and greatest value of an integer type or of `Bool`.
    pub const fn limits(self) -> (i128, i128) {
        match self {
            Type::Bool => (0, 1),
            _ if self.is_signed() => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// Whether an integer type can represent this whole range.
    pub const fn holds(self, (least, most): (i128, i128)) -> bool {
        self.limits().0 <= least && most <= self.limits().1
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One value, held as its bits, so that equality tells 0 from -0 and finds a NaN equal to itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scalar {
    ty: Type,
    bits: u64,
}

impl Scalar {
    /// Keeps the low bits that the type has. Any set bit of a `Bool`'s byte makes it true.
    #[inline]
    pub fn from_bits(ty: Type, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        Self { ty, bits: if ty == Type::Bool { u64::from(bits != 0) } else { bits } }
    }

    /// Integers wrap, and floats round to the nearest.
    #[inline]
    pub fn from_int(ty: Type, value: i128) -> Self {
        match ty {
            Type::Bool => (value != 0).into(),
            Type::F64 => Self::from_f64(ty, value as f64),
            _ if ty.is_float() => Self::from_f64(ty, f64::from(value as f32)),
            _ => Self::from_bits(ty, value as u64),
        }
    }

    /// Floats round to the nearest, the 16-bit ones by way of `f32`. Integers truncate and saturate, and NaN gives 0.
    #[inline]
    pub fn from_f64(ty: Type, value: f64) -> Self {
        match ty {
            Type::Bool => (value != 0.0).into(),
            Type::F16 => Self { ty, bits: f16::from_f32(value as f32).to_bits().into() },
            Type::Bf16 => Self { ty, bits: bf16::from_f32(value as f32).to_bits().into() },
            Type::F32 => (value as f32).into(),
            Type::F64 => Self { ty, bits: value.to_bits() },
            _ => Self::from_int(ty, (value as i128).clamp(ty.limits().0, ty.limits().1)),
        }
    }

    /// Reads one little-endian element from the start of `bytes`.
    #[inline]
    pub fn read(ty: Type, bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        word[..ty.bytes()].copy_from_slice(&bytes[..ty.bytes()]);
        Self::from_bits(ty, u64::from_le_bytes(word))
    }

    /// Writes the element, little-endian, at the start of `bytes`.
    #[inline]
    pub fn write(self, bytes: &mut [u8]) {
        bytes[..self.ty.bytes()].copy_from_slice(&self.bits.to_le_bytes()[..self.ty.bytes()]);
    }

    pub fn zero(ty: Type) -> Self {
        Self { ty, bits: 0 }
    }

    pub fn one(ty: Type) -> Self {
        Self::from_int(ty, 1)
    }

    /// The least value: minus infinity for floats.
    pub fn lowest(ty: Type) -> Self {
        if ty == Type::Bool { false.into() } else { Self::from_f64(ty, f64::NEG_INFINITY) }
    }

    /// The greatest value: infinity for floats.
    pub fn highest(ty: Type) -> Self {
        Self::from_f64(ty, f64::INFINITY)
    }

    #[inline]
    pub fn ty(self) -> Type {
        self.ty
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.bits
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self.ty {
            Type::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Type::Bf16 => bf16::from_bits(self.bits as u16).to_f64(),
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            Type::F64 => f64::from_bits(self.bits),
            _ => self.to_int() as f64,
        }
    }

    /// The value of an integer or `Bool`. A float is truncated.
    #[inline]
    pub fn to_int(self) -> i128 {
        let spare = 64 - self.ty.bits();
        match self.ty {
            ty if ty.is_float() => self.to_f64() as i128,
            ty if ty.is_signed() => ((self.bits << spare) as i64 >> spare).into(),
            _ => self.bits.into(),
        }
    }

    /// The value as text, without its type.
    pub(crate) fn digits(self) -> String {
        match self.ty {
            Type::F64 => format!("{:?}", self.to_f64()),
            ty if ty.is_float() => format!("{:?}", self.to_f64() as f32),
            _ => self.to_int().to_string(),
        }
    }

    /// Converts as [`Scalar::from_int`] and [`Scalar::from_f64`] do.
    #[inline]
    pub fn cast(self, ty: Type) -> Self {
        if self.ty.is_float() { Self::from_f64(ty, self.to_f64()) } else { Self::from_int(ty, self.to_int()) }
    }
}

impl From<bool> for Scalar {
    #[inline]
    fn from(value: bool) -> Self {
        Self { ty: Type::Bool, bits: value.into() }
    }
}

impl From<f32> for Scalar {
    #[inline]
    fn from(value: f32) -> Self {
        Self { ty: Type::F32, bits: value.to_bits().into() }
    }
}

impl From<i64> for Scalar {
    #[inline]
    fn from(value: i64) -> Self {
        Self { ty: Type::I64, bits: value as u64 }
    }
}

/// Prints as `value:type`, such as `0.5:f32`, `-inf:f16` or `1:bool`.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.digits(), self.ty)
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
