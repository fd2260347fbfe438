//! Bounds the absolute values in `I16` temporaries, which decides whether their transforms also fit 16 bits.

use coco::expr::Load;
use coco::{BagId, Function, Role, Type, Work};
use rustc_hash::FxHashMap;

pub struct Magnitudes(FxHashMap<BagId, i128>);

impl Magnitudes {
    /// One forward pass is enough, since a temporary is written before it is read.
    pub fn of(function: &Function) -> Magnitudes {
        let mut known = Magnitudes(FxHashMap::default());
        for instr in &function.body {
            for bag in instr.writes(function) {
                if function[bag].ty != Type::I16 || function[bag].role != Role::Temporary {
                    continue;
                }
                let written = match &instr.work {
                    Work::Shuffle(shuffle) => known.of_bag(shuffle.from),
                    Work::Eval(eval) => {
                        let loaded = |load: &Load| {
                            (load.fill.ty() == Type::I16).then(|| known.of_load(function, load)).map(|n| (-n, n))
                        };
                        let (least, most) = eval.value.limits(&loaded);
                        most.max(-least)
                    }
                    _ => -Type::I16.limits().0,
                };
                let most = known.0.entry(bag).or_default();
                *most = written.max(*most);
            }
        }
        known
    }

    fn of_bag(&self, bag: BagId) -> i128 {
        self.0.get(&bag).copied().unwrap_or(-Type::I16.limits().0)
    }

    /// For a load of `I16`.
    pub fn of_load(&self, function: &Function, load: &Load) -> i128 {
        self.of_bag(function[load.access.object].bag).max(load.fill.to_int().abs())
    }
}
