//! A tile of a sum in blocks: each block's products are summed as integers, and then scaled into the float totals.

use coco::expr::Guard;
use coco::{BlockSum, Index, Op, Scalar, Type};
use lowering::{Builder, Ramp, Values};
use mim::{RegisterId, Stmt};

use super::tile::Tiler;

/// So many products of a byte and 4 bits, in two sums, stay within 16 bits.
const MOST_NARROW_STEPS: i64 = 32;

/// The ramp so many steps further along the last axis.
pub fn ahead(ramp: &Ramp, steps: impl Into<Index>) -> Ramp {
    let mut ramp = ramp.clone();
    let last = ramp.coordinates.len() - 1;
    ramp.coordinates[last] = &ramp.coordinates[last] + steps.into();
    ramp
}

/// A register of `I32` zeros for each ramp.
fn zeros(builder: &mut Builder, ramps: &[Ramp]) -> Vec<RegisterId> {
    let zero = |ramp: &Ramp| {
        let zero = builder.kernel.nodes.constant(Scalar::zero(Type::I32), ramp.lanes);
        builder.register(zero)
    };
    ramps.iter().map(zero).collect()
}

impl<'a> Tiler<'a> {
    /// Adds every block whose outer coordinates start with these to the totals of the ramps.
    pub fn add_blocks(
        &self,
        builder: &mut Builder,
        blocks: &BlockSum<'a>,
        totals: &[(&Ramp, RegisterId)],
        outer: &[Index],
        holding: &[&'a Guard],
    ) {
        if outer.len() + 1 < self.eval.reduction.len() {
            let extent = self.eval.reduction[outer.len()].at(&[&totals[0].0.coordinates, outer].concat());
            return builder.repeat(&extent, 1, |builder, next| {
                self.add_blocks(builder, blocks, totals, &[outer, &[next]].concat(), holding)
            });
        }
        let first = |(ramp, _): &(&Ramp, _)| Ramp {
            coordinates: [&ramp.coordinates[..], outer, &[Index::ZERO]].concat(),
            ..**ramp
        };
        let ramps: Vec<Ramp> = totals.iter().map(first).collect();
        let sums = zeros(builder, &ramps);
        self.add_block(builder, &ramps, &sums, blocks.size, holding);

        let mut values = Values::new(builder, &self.analysis, holding);
        let size = values.builder.kernel.nodes.constant(-blocks.size as f32, 1);
        for ((&(_, register), sum), ramp) in totals.iter().zip(sums).zip(ramps) {
            let sum = values.builder.get(sum);
            let mut sum = values.builder.apply(Op::Cast(Type::F32), &[sum]);
            if let Some(offset) = blocks.offset {
                let offset = values.vector(offset, &ramp, &[]);
                sum = values.builder.apply(Op::Fma, &[offset, size, sum]);
            }
            let (scale, total) = (values.vector(blocks.scale, &ramp, &[]), values.builder.get(register));
            let value = values.builder.apply(Op::Fma, &[sum, scale, total]);
            values.builder.push(Stmt::Set { register, value });
        }
    }

    /// Adds the products of `size` steps from the ramps on to the sums.
    fn add_block(&self, builder: &mut Builder, ramps: &[Ramp], sums: &[RegisterId], size: i64, holding: &[&'a Guard]) {
        let product = self.product.as_ref().expect("a sum in blocks is a product");
        let Some(leaf) = self.leaf().filter(|leaf| leaf.is(Op::DotHalves)) else {
            return self.add_steps(builder, ramps, sums, (size, None), holding);
        };
        let (steps, passes) = (Index::from(size).alignment(MOST_NARROW_STEPS), product.passes(leaf));
        builder.repeat(&(size / steps).into(), 1, |builder, run| {
            let ramps: Vec<Ramp> = ramps.iter().map(|ramp| ahead(ramp, &run * steps)).collect();
            for pass in 0..passes {
                let halves = zeros(builder, &ramps);
                self.add_steps(builder, &ramps, &halves, (steps, (passes > 1).then_some(pass)), holding);
                let worth = builder.kernel.nodes.constant(Scalar::from_int(Type::I32, 0x1_0001 << (4 * pass)), 1);
                for (&register, halves) in sums.iter().zip(halves) {
                    let operands = [builder.get(halves), worth, builder.get(register)];
                    let value = builder.apply(Op::DotI16, &operands);
                    builder.push(Stmt::Set { register, value });
                }
            }
        });
    }

    /// The innermost loop. It stays one, since LLVM would reorder a straight run until it overflows the registers. See
    /// [`Tiler::products`] for `half`.
    fn add_steps(
        &self,
        builder: &mut Builder,
        ramps: &[Ramp],
        sums: &[RegisterId],
        (steps, half): (i64, Option<i64>),
        holding: &[&'a Guard],
    ) {
        let product = self.product.as_ref().expect("a sum in blocks is a product");
        let stride = Index::from(steps).alignment(self.schedule.steps * self.fields.max(2));
        builder.repeat(&(steps / stride).into(), 1, |builder, trip| {
            let mut values = Values::new(builder, &self.analysis, holding);
            if let Some(prefetch) = self.prefetch.as_ref().filter(|_| half != Some(1)) {
                prefetch.write(&mut values, &ahead(&ramps[0], &trip * stride).coordinates, stride);
            }
            for step in (0..stride).step_by(self.schedule.steps as usize) {
                for (ramp, &register) in ramps.iter().zip(sums) {
                    let (ramp, sum) = (ahead(ramp, &trip * stride + step), values.builder.get(register));
                    let value = self.products(&mut values, &ramp, sum, half).unwrap_or_else(|| {
                        let factors = [product.data, product.weights].map(|factor| values.vector(factor, &ramp, &[]));
                        let term = values.builder.apply(Op::Mul, &factors);
                        values.builder.apply(Op::Add, &[sum, term])
                    });
                    values.builder.push(Stmt::Set { register, value });
                }
            }
        });
    }
}
