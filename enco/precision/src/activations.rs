//! Stores the operands of integer products in 8 bits.
//!
//! Where no other product needs the floats, their writers quantise them and all readers take the integers. Otherwise
//! the integers are a copy.

use std::collections::BTreeMap;

use coco::expr::{Access, Form, Load};
use coco::index::map;
use coco::{Bag, BagId, Eval, Expr, Function, Index, Instr, Object, Op, Role, Scalar, Type, Uses, Work};

use crate::Operand;
use crate::constants::Constants;

/// How many additions and clamps deep a scale is taken into an epilogue: enough for a bias, a residual and a ReLU6.
const MOST_DEPTH: u32 = 5;

/// What an operand's integers stand for: `scale * (integer - zero)`.
#[derive(Clone)]
pub struct Steps {
    pub(crate) operand: Operand,
    /// Each has one for each channel.
    pub(crate) scales: Vec<f32>,
    pub(crate) means: Vec<f32>,
    pub(crate) zero: i8,
}

impl Steps {
    pub(crate) fn channel(&self, function: &Function, access: &Access) -> Index {
        self.operand.channel_axis.map_or(Index::ZERO, |axis| function.coordinates(access).remove(axis))
    }
}

struct Rewriter<'a> {
    function: &'a mut Function,
    constants: &'a mut Constants,
    steps: &'a Steps,
    integers: BagId,
}

/// Each product, at its position, has its operand's load as [`crate::weights::replace`] leaves it.
pub fn quantise(function: &mut Function, constants: &mut Constants, products: &[(usize, &Steps)]) {
    let mut operands = BTreeMap::<BagId, (&Steps, Vec<usize>)>::new();
    for &(position, steps) in products {
        operands.entry(steps.operand.bag).or_insert((steps, Vec::new())).1.push(position);
    }
    let (uses, body) = (Uses::of(function), std::mem::take(&mut function.body));
    // Each instruction becomes several where it is a Shuffle, or where a copy goes before it.
    let mut body: Vec<Vec<Instr>> = body.into_iter().map(|instr| vec![instr]).collect();
    for (bag, (steps, own)) in operands {
        let integers = function.add_bag(Bag::new(Type::I8, function[bag].shape.clone(), Role::Temporary));
        let mut rewriter = Rewriter { function, constants, steps, integers };
        for &position in &own {
            rewriter.multiply(&mut body[position].last_mut().expect("the product is last").evals_mut()[0]);
        }
        let readers = uses.readers(bag).iter().flat_map(|&reader| &body[reader]);
        if rewriter.function[bag].role == Role::Temporary && readers.into_iter().all(|it| rewriter.may_dequantise(it)) {
            for &user in uses.writers(bag).iter().chain(uses.readers(bag)) {
                body[user] = std::mem::take(&mut body[user]).into_iter().flat_map(|it| rewriter.retype(it)).collect();
            }
        } else {
            let first = &mut body[own.into_iter().min().expect("it has a product")];
            let (nodes, floats) = (first[first.len() - 1].nodes.clone(), rewriter.function.add_whole(bag));
            let value = rewriter.function.load(floats, map::identity(rewriter.function[bag].shape.len()));
            let mut copy = Eval::new(rewriter.function, floats, value);
            rewriter.store(&mut copy);
            first.insert(0, Instr { work: Work::Eval(copy), nodes });
        }
    }
    function.body = body.concat();
}

impl Rewriter<'_> {
    fn is_floats(&self, access: &Access) -> bool {
        self.function[access.object].bag == self.steps.operand.bag
    }

    fn in_integers(&mut self, access: &Access) -> Access {
        let object = Object { bag: self.integers, source: None, ..self.function[access.object].clone() };
        Access { object: self.function.add_object(object), indices: access.indices.clone() }
    }

    fn by_channel(&mut self, access: &Access, value: fn(f32) -> f32) -> Expr {
        let (values, channel) =
            (self.steps.scales.iter().copied().map(value), self.steps.channel(self.function, access));
        self.constants.floats(self.function, &Vec::from_iter(values), &[self.steps.scales.len() as i64], vec![channel])
    }

    /// The integer less the zero point, as `I32`.
    fn centred(&mut self, load: &Load) -> Expr {
        let fill = Scalar::from_int(Type::I8, if load.guards.is_empty() { 0 } else { self.steps.zero.into() });
        let stored = Expr::from(Load { access: self.in_integers(&load.access), fill, ..load.clone() });
        stored.cast(Type::I32) - Expr::number(Type::I32, self.steps.zero.into())
    }

    fn multiply(&mut self, eval: &mut Eval) {
        let [data, weight] = eval.factors().expect("it is a product").map(Expr::clone);
        let data = self.centred(data.children()[0].as_load().expect("it is a cast load"));
        eval.accumulators[0].update = Expr::acc(0, Type::I32) + data * weight;
    }

    /// Whether it loses no speed by reading the integers, and finds a scale for each of them.
    fn may_dequantise(&self, instr: &Instr) -> bool {
        let Work::Eval(eval) = &instr.work else { return matches!(instr.work, Work::Shuffle(_)) };
        let (ranges, channels) = (eval.ranges(&self.function.ranges()), Index::from(self.steps.scales.len() as i64));
        let is_simple = |load: &Load| {
            let has_scale = || ranges.within(&self.steps.channel(self.function, &load.access), &channels);
            load.is_plain() || load.lookups.is_empty() && load.fill.bits() == 0 && has_scale()
        };
        let is_factor = eval.factors().is_some() && eval.update_loads().iter().any(|it| self.is_floats(&it.access));
        !is_factor && eval.loads().into_iter().filter(|load| self.is_floats(&load.access)).all(is_simple)
    }

    /// The instruction as Evals that read and write the integers.
    fn retype(&mut self, instr: Instr) -> Vec<Instr> {
        let mut evals = self.function.as_evals(&instr);
        for eval in &mut evals {
            eval.replace_loads(|load| {
                self.is_floats(&load.access).then(|| {
                    (self.centred(load).cast(Type::F32) * self.by_channel(&load.access, |it| it)).cast(load.fill.ty())
                })
            });
            if self.is_floats(&eval.store) {
                self.store(eval);
            }
        }
        evals.into_iter().map(|eval| Instr { work: Work::Eval(eval), nodes: instr.nodes.clone() }).collect()
    }

    /// Has the Eval store integers in place of its floats.
    fn store(&mut self, eval: &mut Eval) {
        let (gain, zero) = (self.by_channel(&eval.store, f32::recip), self.steps.zero.into());
        let steps = self.scaled(&eval.value.clone().cast(Type::F32), &gain, MOST_DEPTH);
        (eval.value, eval.store) = (steps.nearest(zero, (-128, 127), Type::I8), self.in_integers(&eval.store));
    }

    /// The value times a positive constant, which joins the constants that it has already, and so costs nothing.
    fn scaled(&self, value: &Expr, gain: &Expr, depth: u32) -> Expr {
        let inner = |value: &Expr| self.scaled(value, gain, depth - 1);
        match value.form() {
            Form::Const(zero) if zero.bits() == 0 => value.clone(),
            _ if depth == 0 || self.function.is_constant(value) => value.clone() * gain.clone(),
            Form::Apply(op @ (Op::Add | Op::Sub | Op::Min | Op::Max), sides) => {
                Expr::apply(*op, [inner(&sides[0]), inner(&sides[1])])
            }
            Form::Apply(Op::Mul, sides) if self.function.is_constant(&sides[1]) => sides[0].clone() * inner(&sides[1]),
            _ => value.clone() * gain.clone(),
        }
    }
}
