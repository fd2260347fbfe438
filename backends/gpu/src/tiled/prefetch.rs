//! Prefetches into registers. A thread stalls only at a loaded value's first use, so an early load hides its latency.

use coco::{Expr, Scalar};
use lowering::{Builder, Ramp, Values};
use mim::{RegisterId, Stmt};

/// A vector register for each of some loads.
pub struct Prefetch<'a>(Vec<(&'a Expr, RegisterId)>);

impl<'a> Prefetch<'a> {
    pub fn new(builder: &mut Builder, loads: &[&'a Expr], lanes: i64) -> Self {
        let register = |&load: &&'a Expr| {
            let zero = builder.kernel.nodes.constant(Scalar::zero(load.ty()), lanes as u32);
            (load, builder.register(zero))
        };
        Prefetch(loads.iter().map(register).collect())
    }

    pub fn load(&self, values: &mut Values<'a, '_>, ramp: &Ramp) {
        self.load_some(values, ramp, |_| true);
    }

    pub fn load_some(&self, values: &mut Values<'a, '_>, ramp: &Ramp, is_chosen: impl Fn(&Expr) -> bool) {
        for &(load, register) in self.0.iter().filter(|(load, _)| is_chosen(load)) {
            let value = values.vector(load, ramp, &[]);
            values.builder.push(Stmt::Set { register, value });
        }
    }

    /// Makes later expressions at the ramp use the prefetched values instead of loading.
    pub fn supply(&self, values: &mut Values<'a, '_>, ramp: &Ramp) {
        for &(load, register) in &self.0 {
            let value = values.builder.get(register);
            values.assume(load, ramp, value);
        }
    }
}
