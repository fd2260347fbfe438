//! Dot products: one instruction where the processor has it for the lanes, else shifts and products.

use coco::spec::{Device, Spec};
use coco::{Op, Type};

use super::code::{Code, Ty, Value};
use crate::features::RELAXED_SIMD;

impl Code {
    pub fn dot(&mut self, spec: &Spec, op: Op, words: [Value; 2], sum: Value) -> Value {
        let types = op.factors().expect("the operation is a dot product");
        if spec.device() == Device::Cuda && op != Op::DotI16 {
            let intrinsic = if op == Op::DotU8 { "nvvm.idp4a.u.s" } else { "nvvm.idp4a.s.s" };
            let [a, b, sums] = [words[0], words[1], sum].map(|vector| self.lanes(vector));
            let sums: Vec<Value> =
                (0..sums.len()).map(|n| self.call(intrinsic, Type::I32, &[a[n], b[n], sums[n]])).collect();
            return self.build(&sums);
        }
        if (op, sum.ty.lanes) == (Op::DotI8, 1) && spec.has_feature("dsp") {
            return self.dot_by_halves(words, sum);
        }
        let (bits, has) = (sum.ty.lanes * 32, |feature| spec.has_feature(feature));
        let vnni = match bits {
            128 | 256 => has("avxvnni") || has("avx512vnni") && has("avx512vl"),
            _ => bits == 512 && has("avx512vnni"),
        };
        let (intrinsic, accumulates) = match (op, bits) {
            (Op::DotU8, _) if vnni => (format!("x86.avx512.vpdpbusd.{bits}"), true),
            (Op::DotI16, _) if vnni => (format!("x86.avx512.vpdpwssd.{bits}"), true),
            (Op::DotI16, 128) if has("sse2") => ("x86.sse2.pmadd.wd".into(), false),
            (Op::DotI16, 256) if has("avx2") => ("x86.avx2.pmadd.wd".into(), false),
            (Op::DotI16, 512) if has("avx512bw") => ("x86.avx512.pmaddw.d.512".into(), false),
            (Op::DotI16, 128) if has("simd128") => ("wasm.dot".into(), false),
            (Op::DotI8, 64 | 128) if has("dotprod") => {
                // Only the second factor can be a lane of a vector, and schedules broadcast the first.
                let [a, b] = words.map(|word| self.reinterpret(word, Type::I8));
                return self.call("aarch64.neon.sdot", Type::I32, &[sum, b, a]);
            }
            _ => return self.dot_by_shifts(types, words, sum),
        };
        let [a, b] = [0, 1].map(|n| self.reinterpret(words[n], types[n]));
        if accumulates {
            return self.call(&intrinsic, Type::I32, &[sum, a, b]);
        }
        let products = self.value(sum.ty, format_args!("call {} @llvm.{intrinsic}({a}, {b})", Ty(sum.ty)));
        self.binary("add", sum, products)
    }

    pub fn dot_halves(&mut self, spec: &Spec, words: [Value; 2], sum: Value) -> Value {
        let sums = self.reinterpret(sum, Type::I16);
        let intrinsic = match sum.ty.lanes * 32 {
            128 if spec.has_feature("ssse3") => Some("x86.ssse3.pmadd.ub.sw.128"),
            256 if spec.has_feature("avx2") => Some("x86.avx2.pmadd.ub.sw"),
            512 if spec.has_feature("avx512bw") => Some("x86.avx512.pmaddubs.w.512"),
            _ => None,
        };
        let pairs = if let Some(intrinsic) = intrinsic {
            let [a, b] = words.map(|word| self.reinterpret(word, Type::I8));
            self.value(sums.ty, format_args!("call {} @llvm.{intrinsic}({a}, {b})", Ty(sums.ty)))
        } else if sum.ty.lanes == 4 && spec.has_feature(RELAXED_SIMD) {
            // Engines agree only where the unsigned bytes have 7 bits. Schedules give it fields of 4 at most.
            let [a, b] = words.map(|word| self.reinterpret(word, Type::I8));
            self.value(
                sums.ty,
                format_args!("call {} @llvm.wasm.relaxed.dot.i8x16.i7x16.signed({b}, {a})", Ty(sums.ty)),
            )
        } else {
            let [a, b] = words.map(|word| self.reinterpret(word, Type::I16));
            let products = [8, 0].map(|raised| {
                let [a, b] = [a, b].map(|half| self.by("shl", half, raised));
                let (a, b) = (self.by("lshr", a, 8), self.by("ashr", b, 8));
                self.binary("mul", a, b)
            });
            self.call("sadd.sat", Type::I16, &products)
        };
        let sums = self.binary("add", sums, pairs);
        self.reinterpret(sums, Type::I32)
    }

    /// See [`mim::Def::Products`]. A schedule has it only in the shapes of its spec's instructions.
    pub fn products(&mut self, spec: &Spec, side: u32, factors: [Value; 2], sum: Value) -> Value {
        let intrinsic = match (side, sum.ty.element) {
            (1, Type::I32) => return self.dot_across(spec, factors, sum),
            (_, Type::I32) => return self.call("aarch64.neon.smmla", Type::I32, &[sum, factors[0], factors[1]]),
            (1, _) => "x86.avx512bf16.dpbf16ps.512",
            _ => "aarch64.neon.bfmmla",
        };
        let ty = format!("<{} x bfloat>", factors[0].ty.lanes);
        let [a, b] = factors.map(|factor| self.name(format_args!("bitcast {factor} to {ty}")));
        self.value(sum.ty, format_args!("call {} @llvm.{intrinsic}({sum}, {ty} {a}, {ty} {b})", Ty(sum.ty)))
    }

    /// Helium's, which takes the lanes widened to a whole vector.
    fn dot_across(&mut self, spec: &Spec, factors: [Value; 2], sum: Value) -> Value {
        let fills = [Type::I8, Type::I16].into_iter().find(|ty| ty.bits() * factors[0].ty.lanes == 128);
        let [a, b] = factors.map(|factor| self.cast(spec, factor, fills.unwrap_or(Type::I32)));
        self.call("arm.mve.vmldava", Type::I32, &[sum.int(0), sum.int(0), sum.int(0), sum, a, b])
    }

    /// Arm's `smlad` takes the even bytes as 16-bit numbers, and then the odd ones.
    fn dot_by_halves(&mut self, words: [Value; 2], sum: Value) -> Value {
        [0, 8].into_iter().fold(sum, |sum, turn| {
            let [a, b] = words.map(|word| {
                let turned = self.call("fshr", Type::I32, &[word, word, word.int(turn)]);
                self.call("arm.sxtb16", Type::I32, &[turned])
            });
            self.call("arm.smlad", Type::I32, &[a, b, sum])
        })
    }

    fn dot_by_shifts(&mut self, types: [Type; 2], words: [Value; 2], sum: Value) -> Value {
        let bits = i128::from(types[0].bits());
        (0..32 / bits).fold(sum, |sum, field| {
            let [a, b] = [0, 1].map(|n| {
                let top = self.by("shl", words[n], field * bits);
                self.by(if types[n].is_signed() { "ashr" } else { "lshr" }, top, 32 - bits)
            });
            let product = self.binary("mul", a, b);
            self.binary("add", sum, product)
        })
    }
}
