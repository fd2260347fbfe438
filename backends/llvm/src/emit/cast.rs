//! Conversions between element types, as [`coco::Scalar::cast`] defines them. None calls a function.

use std::cmp::Ordering;

use coco::Type;
use coco::spec::{Architecture, Device, Spec};

use mim::ValueType;

use super::code::{Code, Ty, Value};

/// The pattern of `vpshufb` in `support/math.c`. LLVM would turn a constant that it could see into several shuffles.
pub const HIGH_HALVES: &str = "support.high_halves";

impl Code {
    pub fn cast(&mut self, spec: &Spec, a: Value, to: Type) -> Value {
        let from = a.ty.element;
        let is_arm = spec.architecture() == Some(Architecture::Aarch64);
        let has_halves = is_arm || spec.device() == Device::Cuda || spec.has_feature("f16c");
        let has_bf16 = spec.has_feature("bf16") && a.ty.lanes == 4
            || spec.has_feature("amx-bf16") && spec.has_feature("avx512bf16") && a.ty.lanes == 16;
        let narrows = if to == Type::F16 { has_halves } else { has_bf16 };
        match (from, to) {
            _ if from == to => a,
            (Type::F16, Type::F32) if has_halves => {
                let half = self.name(format_args!("bitcast {a} to {}", halves(a, from)));
                self.value(a.with(to), format_args!("fpext {} {half} to {}", halves(a, from), Ty(a.with(to))))
            }
            (Type::F32, Type::F16 | Type::Bf16) if narrows => {
                let half = self.name(format_args!("fptrunc {a} to {}", halves(a, to)));
                self.value(a.with(to), format_args!("bitcast {} {half} to {}", halves(a, to), Ty(a.with(to))))
            }
            (Type::F16, Type::F32) => self.widen_f16(a),
            (Type::F32, Type::F16) => self.narrow_to_f16(a),
            (Type::Bf16, Type::F32) if a.ty.lanes == 8 && spec.has_feature("avx2") => self.spread_bf16(a),
            (Type::Bf16, Type::F32) => {
                let bits = self.convert("zext", a, Type::U32);
                let bits = self.by("shl", bits, 16);
                self.convert("bitcast", bits, to)
            }
            (Type::F32, Type::Bf16) => self.narrow_to_bf16(a),
            (Type::F16 | Type::Bf16, _) | (_, Type::F16 | Type::Bf16) => {
                let wide = self.cast(spec, a, Type::F32);
                self.cast(spec, wide, to)
            }
            (_, Type::Bool) => self.compare(if from.is_float() { "une" } else { "ne" }, a, a.int(0)),
            (Type::F32, Type::F64) => self.convert("fpext", a, to),
            (Type::F64, Type::F32) => self.convert("fptrunc", a, to),
            _ if from.is_float() && is_arm => {
                self.call(if to.is_signed() { "fptosi.sat" } else { "fptoui.sat" }, to, &[a])
            }
            _ if from.is_float() => self.saturate(a, to),
            _ if to.is_float() => {
                let float = self.convert(if from.is_signed() { "sitofp" } else { "uitofp" }, a, to);
                // For Helium, LLVM 22 merges a product by a power of two into it, and may then encode the wrong power.
                if spec.has_feature("mve.fp") && a.ty.lanes > 1 {
                    self.call("arithmetic.fence", to, &[float])
                } else {
                    float
                }
            }
            (Type::Bool, _) => self.convert("zext", a, to),
            (Type::I8 | Type::I16, Type::I64 | Type::U64) if a.ty.lanes > 4 && spec.has_feature("avx512f") => {
                self.extend_by_sign(a, to)
            }
            _ => match from.bits().cmp(&to.bits()) {
                Ordering::Less => self.convert(if from.is_signed() { "sext" } else { "zext" }, a, to),
                Ordering::Equal => self.convert("bitcast", a, to),
                Ordering::Greater => self.convert("trunc", a, to),
            },
        }
    }

    /// With AVX-512, LLVM 22 finds no instruction for a `sext` of a float's low bits if only its first lanes are used.
    fn extend_by_sign(&mut self, a: Value, to: Type) -> Value {
        let (unsigned, is_negative) = (self.convert("zext", a, to), self.compare("slt", a, a.int(0)));
        let negative = self.by("sub", unsigned, 1 << a.ty.element.bits());
        self.select(is_negative, negative, unsigned)
    }

    /// On x86, LLVM's saturating conversions take vectors apart.
    fn saturate(&mut self, a: Value, to: Type) -> Value {
        let (least, most) = to.limits();
        let above_least = self.compare("ogt", a, a.int(least));
        let raised = self.select(above_least, a, a.int(least));
        let whole = match to {
            Type::U32 | Type::U64 => self.convert("fptoui", raised, to),
            Type::I64 => self.convert("fptosi", raised, to),
            _ => self.convert("fptosi", raised, Type::I32),
        };
        let too_large = self.compare("oge", a, a.int(most + 1));
        let mut result = self.select(too_large, whole.int(most), whole);
        if to.is_signed() {
            let is_nan = self.compare("uno", a, a);
            result = self.select(is_nan, whole.int(0), result);
        }
        if to.bits() < 32 { self.convert("trunc", result, to) } else { result }
    }

    /// A broadcasting load and one shuffle. A widening load and a shift would take twice the slots from a product.
    fn spread_bf16(&mut self, a: Value) -> Value {
        let words = self.reinterpret(a, Type::U64);
        let twice = self.name(format_args!("shufflevector {words}, {words}, <4 x i32> <i32 0, i32 1, i32 0, i32 1>"));
        let bytes = self.reinterpret(Value { ty: ValueType { lanes: 4, ..words.ty }, name: twice }, Type::U8);
        let pattern = self.value(bytes.ty, format_args!("load {}, ptr @{HIGH_HALVES}", Ty(bytes.ty)));
        let spread = self.call("x86.avx2.pshuf.b", Type::U8, &[bytes, pattern]);
        self.reinterpret(spread, Type::F32)
    }

    fn widen_f16(&mut self, a: Value) -> Value {
        let bits = self.convert("zext", a, Type::U32);
        let (sign, size) = (self.by("and", bits, 0x8000), self.by("and", bits, 0x7fff));
        let (sign, moved) = (self.by("shl", sign, 16), self.by("shl", size, 13));
        let (normal, unbounded) = (self.by("add", moved, (127 - 15) << 23), self.by("or", moved, 0x7f80_0000));
        let steps = self.convert("sitofp", size, Type::F32);
        let tiny = self.binary("fmul", steps, steps.float(0.5_f64.powi(24)));
        let tiny = self.convert("bitcast", tiny, Type::U32);
        let is_tiny = self.compare("slt", size, size.int(0x400));
        let is_finite = self.compare("slt", size, size.int(0x7c00));
        let finite = self.select(is_tiny, tiny, normal);
        let size = self.select(is_finite, finite, unbounded);
        let bits = self.binary("or", size, sign);
        self.convert("bitcast", bits, Type::F32)
    }

    fn narrow_to_f16(&mut self, a: Value) -> Value {
        let bits = self.convert("bitcast", a, Type::U32);
        let sign = self.by("lshr", bits, 16);
        let (sign, size) = (self.by("and", sign, 0x8000), self.by("and", bits, 0x7fff_ffff));
        // Beside one half, the last bit of an f32 is worth as much as that of a subnormal f16.
        let absolute = self.call("fabs", Type::F32, &[a]);
        let tiny = self.binary("fadd", absolute, a.float(0.5));
        let tiny = self.convert("bitcast", tiny, Type::U32);
        let tiny = self.by("sub", tiny, 0.5_f32.to_bits().into());
        let rebased = self.by("sub", size, (127 - 15) << 23);
        let normal = self.round_off(rebased, 13);
        let normal = self.call("umin", Type::U32, &[normal, size.int(0x7c00)]);
        let (is_tiny, is_nan) = (self.compare("slt", size, size.int((127 - 14) << 23)), self.compare("uno", a, a));
        let number = self.select(is_tiny, tiny, normal);
        let size = self.select(is_nan, size.int(0x7e00), number);
        let bits = self.binary("or", size, sign);
        self.convert("trunc", bits, Type::F16)
    }

    fn narrow_to_bf16(&mut self, a: Value) -> Value {
        let bits = self.convert("bitcast", a, Type::U32);
        let (number, is_nan) = (self.round_off(bits, 16), self.compare("uno", a, a));
        let bits = self.select(is_nan, bits.int(0x7fc0), number);
        self.convert("trunc", bits, Type::Bf16)
    }

    /// Shifts the low `count` bits out, rounding to the nearest and halves to even.
    fn round_off(&mut self, bits: Value, count: i128) -> Value {
        let kept = self.by("lshr", bits, count);
        let (odd, lifted) = (self.by("and", kept, 1), self.by("add", bits, (1 << (count - 1)) - 1));
        let sum = self.binary("add", lifted, odd);
        self.by("lshr", sum, count)
    }
}

/// LLVM's own 16-bit float, in as many lanes as `value` has.
fn halves(value: Value, ty: Type) -> String {
    let name = if ty == Type::F16 { "half" } else { "bfloat" };
    if value.ty.lanes == 1 { name.into() } else { format!("<{} x {name}>", value.ty.lanes) }
}
