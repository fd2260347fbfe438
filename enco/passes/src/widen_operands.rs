//! `widen-operands`: keeps a 16-bit float temporary as `f32` where a reduction reads each element many times.
//!
//! Its writers still round to the narrow type, so no value changes. Each element is then converted once when written,
//! instead of at every read.

use coco::{Eval, Function, Index, Result, Type};
use phase::Context;

use crate::CachedUses;
use crate::retype::{Retyping, shuffle_component};

/// How often each element must be read for the saved conversions to outweigh doubling the memory.
const LEAST_READS: i64 = 4;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let (ranges, mut widened) = (function.ranges(), 0);
    for bag in function.bag_ids() {
        let reuses = |eval: &Eval| {
            eval.update_loads().iter().any(|load| function[load.access.object].bag == bag)
                && ranges.typical(&Index::product(&eval.axes())) / LEAST_READS
                    >= ranges.typical(&function[bag].elements())
        };
        if function[bag].ty.computed() != function[bag].ty
            && uses.readers(bag).iter().any(|&reader| function.body[reader].evals().iter().any(reuses))
            && let Some(bags) = shuffle_component(function, &uses, bag)
        {
            widened += Retyping { to: Type::F32, offset: 0 }.apply(function, &uses, &bags).map_or(0, |()| bags.len());
        }
    }
    cx.count("widened-bags", widened);
    Ok(widened > 0)
}
