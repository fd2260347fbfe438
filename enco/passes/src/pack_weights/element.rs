//! Expressions that give one element of a constant, so that one packed copy can serve them all.

use coco::expr::{Form, Load};
use coco::{Expr, Function, Index};

/// A constant, and how its elements are taken from its data.
#[derive(PartialEq, Eq, Hash)]
pub struct Stored {
    /// Two bags may be views of one part of a file.
    data: *const [u8],
    /// What is done to the load, which an accumulator stands for, before a field of so many bits is taken.
    form: Expr,
    bits: u32,
    pub elements: i64,
}

pub struct Element<'a> {
    pub stored: Stored,
    pub load: &'a Load,
    /// Which of the elements it is, row-major.
    pub number: Index,
}

/// The one load under operations whose other operands are numbers, and the expression without it.
fn only_load(expr: &Expr) -> Option<(&Load, Expr)> {
    match expr.form() {
        Form::Load(load) => Some((load, Expr::acc(0, expr.ty()))),
        Form::Apply(op, operands) if operands[1..].iter().all(|it| it.as_const().is_some()) => {
            let (load, first) = only_load(&operands[0])?;
            Some((load, Expr::apply(*op, [&[first], &operands[1..]].concat())))
        }
        _ => None,
    }
}

impl<'a> Element<'a> {
    pub fn of(function: &Function, expr: &'a Expr) -> Option<Self> {
        let (field, bits) = (expr.as_field(), expr.stored_bits());
        let (load, form) = only_load(field.as_ref().map_or(expr, |field| field.byte))?;
        let (bag, fields) = (function.bag_of(load.access.object), i64::from(8 / bits).max(1));
        let place = field.map_or(Some(Index::ZERO), |field| field.index.divide_exactly(&i64::from(bits).into()))?;
        let stored = Stored { data: &**bag.constant()?, form, bits, elements: bag.elements().fixed()? * fields };
        load.guards.is_empty().then(|| Element { stored, load, number: function.offset(&load.access) * fields + place })
    }
}
