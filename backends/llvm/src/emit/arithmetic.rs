//! Each [`Op`] as instructions that give what [`Op::apply`] gives, for any operands and any number of lanes.

use coco::spec::{Architecture, Device, Spec};
use coco::{Error, Op, Result, Type};

use super::code::{Code, Value};

impl Code {
    pub fn apply(&mut self, spec: &Spec, op: Op, operands: &[Value]) -> Result<Value> {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let ty = a.ty.element;
        let pick = |float, signed, unsigned| match ty {
            _ if ty.is_float() => float,
            _ if ty.is_signed() => signed,
            _ => unsigned,
        };
        Ok(match op {
            Op::Neg if ty.is_float() => self.value(a.ty, format_args!("fneg {a}")),
            Op::Neg => self.binary("sub", a.int(0), a),
            Op::Abs if ty.is_float() => self.call("fabs", ty, operands),
            Op::Abs if ty.is_signed() => self.call("abs", ty, &[a, Value::constant(false.into(), 1)]),
            Op::Abs => a,
            Op::Not => self.by("xor", a, -1),
            Op::Sqrt => self.call("sqrt", ty, operands),
            Op::Floor => self.call("floor", ty, operands),
            Op::Ceil => self.call("ceil", ty, operands),
            Op::Round => self.call("roundeven", ty, operands),
            Op::Trunc => self.call("trunc", ty, operands),
            Op::Cast(to) => self.cast(spec, a, to),
            Op::Bitcast(to) => self.convert("bitcast", a, to),
            Op::Add => self.binary(pick("fadd", "add", "add"), a, b),
            Op::Sub => self.binary(pick("fsub", "sub", "sub"), a, b),
            Op::Mul => self.binary(pick("fmul", "mul", "mul"), a, b),
            Op::MulHigh if spec.has_feature("mve") && a.ty.lanes * ty.bits() == 128 => {
                self.call("arm.mve.vqrdmulh", ty, operands)
            }
            Op::MulHigh if spec.has_feature("dsp") && ty == Type::I32 => self.multiply_high_by_halves(a, b),
            Op::MulHigh => self.multiply_high(a, b),
            Op::Div if ty.is_float() => self.binary("fdiv", a, b),
            Op::Rem if ty.is_float() && spec.device() == Device::Cuda => self.float_remainder(a, b),
            Op::Rem if ty.is_float() => self.binary("frem", a, b),
            Op::Div => self.divide(a, b),
            Op::FloorDiv => self.floor_divide(a, b),
            Op::Rem | Op::FloorMod => {
                let quotient = if op == Op::Rem { self.divide(a, b) } else { self.floor_divide(a, b) };
                self.remainder(a, b, quotient)
            }
            Op::Min | Op::Max
                if ty.is_float()
                    && matches!(
                        spec.architecture(),
                        Some(Architecture::X86_64 | Architecture::Wasm32 | Architecture::Thumb)
                    ) =>
            {
                self.extreme_by_comparison(if op == Op::Min { "olt" } else { "ogt" }, a, b)
            }
            Op::Min => self.call(pick("minimum", "smin", "umin"), ty, operands),
            Op::Max => self.call(pick("maximum", "smax", "umax"), ty, operands),
            Op::And => self.binary("and", a, b),
            Op::Or => self.binary("or", a, b),
            Op::Xor => self.binary("xor", a, b),
            Op::Shr if ty.is_signed() => {
                let count = self.call("umin", ty, &[b, b.int(i128::from(ty.bits()) - 1)]);
                self.binary("ashr", a, count)
            }
            Op::Shl | Op::Shr => {
                // For NVPTX, LLVM 22 would leave the test to the instruction, which reads only 32 bits of the count.
                let count = if spec.device() == Device::Cuda && ty.bits() == 64 { self.by("and", b, 63) } else { b };
                let shifted = self.binary(if op == Op::Shl { "shl" } else { "lshr" }, a, count);
                let within = self.compare("ult", b, b.int(ty.bits().into()));
                self.select(within, shifted, a.int(0))
            }
            Op::Eq => self.compare(pick("oeq", "eq", "eq"), a, b),
            Op::Ne => self.compare(pick("une", "ne", "ne"), a, b),
            Op::Lt => self.compare(pick("olt", "slt", "ult"), a, b),
            Op::Le => self.compare(pick("ole", "sle", "ule"), a, b),
            Op::Select => self.select(a, b, operands[2]),
            Op::Fma if spec.device() == Device::Cuda => self.call("fma", ty, operands),
            Op::Fma => self.call("fmuladd", ty, operands),
            Op::DotHalves => self.dot_halves(spec, [a, b], operands[2]),
            Op::DotU8 | Op::DotI8 | Op::DotI16 => self.dot(spec, op, [a, b], operands[2]),
            Op::Exp | Op::Log | Op::Tanh | Op::Logistic | Op::Erf | Op::Sin | Op::Cos | Op::Pow => {
                return Err(Error::usage(format!("{op} of {ty} has no instruction: the pipeline needs `expand-math`")));
            }
        })
    }

    /// x86's minimum and maximum, which WebAssembly's `pmin` and `pmax` stand for, are a comparison and a selection,
    /// and so give `b` if either operand is NaN.
    fn extreme_by_comparison(&mut self, predicate: &str, a: Value, b: Value) -> Value {
        let is_number = |value: Value| value.as_const().is_some_and(|constant| !constant.to_f64().is_nan());
        // An accumulator comes first, and its chain is shorter if the other operand is the one that is tested.
        let (a, b) = if is_number(a) { (a, b) } else { (b, a) };
        let wins = self.compare(predicate, a, b);
        let extreme = self.select(wins, a, b);
        if is_number(a) {
            return extreme;
        }
        // All ones is a NaN, and setting bits is cheaper than blending.
        let bits = if a.ty.element == Type::F32 { Type::I32 } else { Type::I64 };
        let is_nan = self.compare("uno", a, a);
        let (ones, extreme) = (self.convert("sext", is_nan, bits), self.convert("bitcast", extreme, bits));
        let merged = self.binary("or", extreme, ones);
        self.convert("bitcast", merged, a.ty.element)
    }

    /// The product in twice the width, plus half a unit of its doubled high word.
    fn rounded_product(&mut self, a: Value, b: Value) -> Value {
        let ty = a.ty.element;
        let [wide_a, wide_b] =
            [a, b].map(|x| self.convert("sext", x, if ty == Type::I16 { Type::I32 } else { Type::I64 }));
        let product = self.binary("mul", wide_a, wide_b);
        self.by("add", product, 1 << (ty.bits() - 2))
    }

    fn multiply_high(&mut self, a: Value, b: Value) -> Value {
        let (ty, rounded) = (a.ty.element, self.rounded_product(a, b));
        let high = self.by("lshr", rounded, i128::from(ty.bits()) - 1);
        let high = self.convert("trunc", high, ty);
        // Only the square of -1 comes out as -1.
        let wrapped = self.compare("eq", high, a.int(ty.limits().0));
        self.select(wrapped, a.int(ty.limits().1), high)
    }

    /// Doubling the product's high word saturates, in one instruction.
    fn multiply_high_by_halves(&mut self, a: Value, b: Value) -> Value {
        let rounded = self.rounded_product(a, b);
        let high = self.by("lshr", rounded, 32);
        let [high, low] = [high, rounded].map(|word| self.convert("trunc", word, Type::I32));
        let (doubled, last) = (self.call("sadd.sat", Type::I32, &[high, high]), self.by("lshr", low, 31));
        self.binary("or", doubled, last)
    }

    /// The divisors that could trap, 0 and -1, multiply instead.
    fn divide(&mut self, a: Value, b: Value) -> Value {
        let signed = a.ty.element.is_signed();
        let lifted = self.by("add", b, signed.into());
        let traps = self.compare("ule", lifted, b.int(signed.into()));
        let divisor = self.select(traps, b.int(1), b);
        let quotient = self.binary(if signed { "sdiv" } else { "udiv" }, a, divisor);
        let product = self.binary("mul", a, b);
        self.select(traps, product, quotient)
    }

    fn remainder(&mut self, a: Value, b: Value, quotient: Value) -> Value {
        let product = self.binary("mul", quotient, b);
        self.binary("sub", a, product)
    }

    fn floor_divide(&mut self, a: Value, b: Value) -> Value {
        let ty = a.ty.element;
        let top = i128::from(ty.bits()) - 1;
        match b.as_const().map(|divisor| divisor.to_int()) {
            _ if !ty.is_signed() => self.divide(a, b),
            Some(divisor @ 1..) if divisor.count_ones() == 1 => self.by("ashr", a, divisor.ilog2().into()),
            // The floor of a negative dividend is the complement of its complement's.
            Some(1..) => {
                let sign = self.by("ashr", a, top);
                let dividend = self.binary("xor", a, sign);
                let quotient = self.binary("udiv", dividend, b);
                self.binary("xor", quotient, sign)
            }
            _ => {
                let quotient = self.divide(a, b);
                let rest = self.remainder(a, b, quotient);
                let signs = self.binary("xor", rest, b);
                let step = self.by("ashr", signs, top);
                let floor = self.binary("add", quotient, step);
                let (is_exact, by_zero) = (self.compare("eq", rest, a.int(0)), self.compare("eq", b, a.int(0)));
                let stays = self.binary("or", is_exact, by_zero);
                self.select(stays, quotient, floor)
            }
        }
    }
}
