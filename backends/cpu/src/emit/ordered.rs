//! An ordered Eval: plain loops over its points, in vectors only along a last axis whose steps never meet.

use coco::expr::Lookup;
use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{Eval, Function, Index, Ranges};
use lowering::{Buffers, Builder, EvalAnalysis};

use super::runs::{Remainder, runs};
use super::tile::Tiler;
use crate::plan::Workload;

/// Writes the loops, and gives an estimate of their cycles. The Eval has an output axis.
pub fn write(
    builder: &mut Builder,
    function: &Function,
    eval: &Eval,
    outer: &Ranges,
    spec: &Spec,
    buffers: &Buffers,
) -> f64 {
    let (last, workload) = (eval.extents.len() - 1, Workload::new(function, eval, outer, spec));
    let width = if takes_vectors(function, eval, last) { workload.lanes } else { 1 };
    let schedule = Schedule::along(last, width);
    let analysis = EvalAnalysis::new(function, eval, outer, buffers);
    nested(
        builder,
        &Tiler {
            eval,
            schedule,
            analysis,
            lanes: width,
            streaming: false,
            is_window: false,
            is_compact: spec.optimises_size(),
            most_unrolled: workload.most_unrolled,
            stack_bytes: 0,
            has_fma: workload.has_fma,
            fields: 1,
            indexed: 1,
            prefetch: None,
            product: None,
        },
        outer,
        &[],
    );
    workload.extents.iter().map(|&extent| extent as f64).product::<f64>() * 4.0 / width as f64
}

fn nested(builder: &mut Builder, tiler: &Tiler, outer: &Ranges, origin: &[Index]) {
    let (eval, Schedule { vector, width, .. }) = (tiler.eval, tiler.schedule);
    let at = |next: Index| [origin, &[next]].concat();
    let extent = eval.extents[origin.len()].at(origin);
    if origin.len() < vector {
        builder.repeat(&extent, 1, |builder, next| nested(builder, tiler, outer, &at(next)));
    } else if width == 1 {
        builder.repeat(&extent, 1, |builder, next| tiler.tile(builder, &at(next), 1, 1, &[]));
    } else {
        for run in runs(eval, vector, width, Remainder::Last(width), outer) {
            builder.repeat(&run.count, 1, |builder, n| {
                tiler.tile(builder, &at(n * run.size + &run.start), 1, run.size, &run.holding)
            });
        }
    }
}

fn takes_vectors(function: &Function, eval: &Eval, axis: usize) -> bool {
    let even = |lookup: &Lookup| !lookup.value.uses_axis(axis) && !lookup.value.uses_acc();
    eval.is_rectangular() && eval.lookups.iter().all(even) && function.is_independent(eval, axis)
}
