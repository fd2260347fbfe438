//! Changes the type that a temporary is stored in, perhaps with a constant offset.

use std::collections::BTreeSet;

use coco::expr::{Form, Load};
use coco::{BagId, Eval, Expr, Function, Op, Scalar, Type, Uses, Work, rules};

/// Each element becomes `element + offset` in the type `to`, which must hold that. Floats have no offset, and are rounded.
#[derive(Clone, Copy)]
pub struct Retyping {
    pub to: Type,
    pub offset: i128,
}

/// The bag and all that Shuffles connect it to, which must be retyped together. `None` if any of them cannot be.
pub fn shuffle_component(function: &Function, uses: &Uses, bag: BagId) -> Option<Vec<BagId>> {
    let (mut bags, mut done) = (vec![bag], 0);
    while let Some(&bag) = bags.get(done) {
        function[bag].is_unplaced_temporary().then_some(())?;
        for &user in uses.writers(bag).iter().chain(uses.readers(bag)) {
            match &function.body[user].work {
                Work::Eval(Eval { schedule: None, .. }) => {}
                Work::Shuffle(shuffle) => {
                    let new: Vec<BagId> =
                        [shuffle.from, shuffle.into].into_iter().filter(|bag| !bags.contains(bag)).collect();
                    bags.extend(new);
                }
                _ => return None,
            }
        }
        done += 1;
    }
    Some(bags)
}

impl Retyping {
    /// The type in which the offset is added.
    fn wide(self) -> Type {
        if self.to.is_float() { self.to } else { Type::I32 }
    }

    /// What to store in place of an old element.
    pub fn stored(self, value: &Expr) -> Expr {
        let offset = Expr::number(self.wide(), self.offset as f64);
        let wide = match value.form() {
            _ if self.to.is_float() => value.clone(),
            // Both types truncate to the same width, so the cast to the old one can go.
            Form::Apply(Op::Cast(old), from)
                if from[0].ty() == Type::I32 && old.bits() == self.to.bits() && old.is_integer() =>
            {
                from[0].clone() + offset
            }
            // With an offset of 128 the result is an unsigned byte, so a mask replaces the sign extension.
            Form::Apply(Op::Cast(Type::I8), from) if from[0].ty() == Type::I32 && self.offset == 128 => {
                Expr::apply(Op::And, [from[0].clone() + offset, Expr::number(Type::I32, 255.0)])
            }
            _ => value.clone().cast(self.wide()) + offset,
        };
        rules::simplify(&wide.cast(self.to))
    }

    /// The old element's value, in the wide type, as loaded from the retyped bag. `None` if the new type cannot hold
    /// the load's fill.
    pub fn loaded(self, load: &Load) -> Option<Expr> {
        let fill = match load.fill.to_int() + self.offset {
            _ if self.to.is_float() => load.fill.cast(self.to),
            _ if load.guards.is_empty() => Scalar::zero(self.to),
            fill => self.to.holds((fill, fill)).then(|| Scalar::from_int(self.to, fill))?,
        };
        let new = Expr::from(Load { fill, ..load.clone() }).cast(self.wide());
        Some(if self.offset == 0 { new } else { new + Expr::number(self.wide(), -self.offset as f64) })
    }

    /// Retypes a [`shuffle_component`] and rewrites its users. Changes nothing if the new type cannot hold some load's
    /// fill.
    pub fn apply(self, function: &mut Function, uses: &Uses, bags: &[BagId]) -> Option<()> {
        let mut users: Vec<usize> =
            bags.iter().flat_map(|&bag| [uses.writers(bag), uses.readers(bag)].concat()).collect();
        users.sort_unstable();
        users.dedup();
        users.retain(|&user| matches!(function.body[user].work, Work::Eval(_)));
        let evals = users.iter().map(|&user| self.eval(function, function.body[user].evals()[0].clone(), bags));
        for (eval, &user) in evals.collect::<Option<Vec<_>>>()?.into_iter().zip(&users) {
            function.body[user].work = Work::Eval(eval);
        }
        bags.iter().for_each(|&bag| function[bag].ty = self.to);
        let objects: BTreeSet<_> = users.iter().flat_map(|&user| function.body[user].objects()).collect();
        for object in objects {
            let object = &mut function[object];
            let source = object.source.as_mut().filter(|_| bags.contains(&object.bag));
            let zeros = source.and_then(|source| source.quantisation.as_mut()).map(|it| &mut it.zero_points);
            zeros.into_iter().flatten().for_each(|zero| *zero += self.offset as i64);
        }
        Some(())
    }

    fn eval(self, function: &Function, mut eval: Eval, bags: &[BagId]) -> Option<Eval> {
        let (mut possible, mut narrowed) = (true, Vec::new());
        eval.rewrite(&mut |part| match part.form() {
            Form::Load(load) if bags.contains(&function[load.access.object].bag) => {
                let Some(wide) = self.loaded(load) else {
                    possible = false;
                    return part;
                };
                narrowed.push((wide.clone().cast(part.ty()), wide));
                narrowed[narrowed.len() - 1].0.clone()
            }
            // The value fits the old type, so a cast can skip that and start from the wide value.
            Form::Apply(Op::Cast(to), from) => narrowed
                .iter()
                .find(|(old, _)| *old == from[0])
                .map_or(part.clone(), |(_, wide)| wide.clone().cast(*to)),
            _ => part,
        });
        if bags.contains(&function[eval.store.object].bag) {
            eval.value = self.stored(&eval.value);
        }
        if self.offset != 0 {
            eval.exprs_mut().for_each(|expr| *expr = rules::simplify(expr));
        }
        possible.then_some(eval)
    }
}
