//! `pack-operands`: where a contraction takes its vectors from a tensor that is computed, as attention does, copies that
//! tensor into the panels that weights would have. Rows that lie far apart evict each other from the caches.

use coco::expr::Load;
use coco::index::{Var, map};
use coco::schedule::Schedule;
use coco::{Bag, BagId, Eval, Function, Index, Instr, Ranges, Result, Role, Work};
use phase::Context;

/// How many rows must read each element before that pays for copying it.
const LEAST_READS: i64 = 96;

/// A matrix smaller than this stays in the level 1 cache as it lies.
const LEAST_BYTES: i64 = 16 << 10;

/// The rows that the copy takes at a time.
const COPIED_ROWS: i64 = 4;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let mut packed = 0;
    for mut instr in std::mem::take(&mut function.body) {
        let (outer, written, nodes) = (instr.ranges(function), instr.writes(function), instr.nodes.clone());
        let is_sequential = matches!(&instr.work, Work::Group(group) if group.is_sequential());
        for eval in instr.evals_mut().iter_mut().filter(|eval| eval.condition.is_none() && !is_sequential) {
            let Some((load, vars)) = scattered(function, eval, &outer, &written) else { continue };
            let copy = pack(function, eval, &outer, &load, &vars);
            function.body.push(Instr { work: Work::Eval(copy), nodes: nodes.clone() });
            packed += 1;
        }
        function.body.push(instr);
    }
    cx.count("packed-operands", packed);
    Ok(packed > 0)
}

fn extent(ranges: &Ranges, var: Var) -> Index {
    match var {
        Var::Tile(n) => ranges.tiles[n].clone(),
        Var::Axis(n) => ranges.axes[n].clone(),
        _ => unreachable!("only tiles and axes are walked"),
    }
}

/// A load that is worth packing, and the tiles and axes that it follows, with the vector axis last.
fn scattered(function: &Function, eval: &Eval, outer: &Ranges, written: &[BagId]) -> Option<(Load, Vec<Var>)> {
    let schedule = eval.schedule.filter(|schedule| !schedule.dot && schedule.steps == 1 && eval.factors().is_some())?;
    let (vector, (rows, _), ranges) = (Var::Axis(schedule.vector), schedule.rows?, eval.ranges(outer));
    let (outputs, last) = (eval.extents.len(), ranges.axes.len() - 1);
    let length = extent(&ranges, vector).fixed().filter(|&length| length > schedule.width)?;
    let worthwhile = |load: &Load| {
        let (object, offset) = (&function[load.access.object], ranges.simplify(&function.offset(&load.access)));
        let bag = &function[object.bag];
        let is_reduction_invariant =
            matches!(bag.role, Role::Temporary | Role::Input | Role::Output) && !written.contains(&object.bag);
        let is_dense = offset.stride(vector).is_some_and(|stride| stride.is(1));
        (load.is_plain() && is_reduction_invariant && is_dense && offset.uses_axis(last) && !offset.uses_axis(rows))
            .then_some(())?;
        let all = (0..ranges.tiles.len()).map(Var::Tile).chain((0..=last).map(Var::Axis)).filter(|&var| var != vector);
        let (mut vars, sharing): (Vec<Var>, Vec<Var>) = all.partition(|&var| offset.any_var(&mut |used| used == var));
        vars.push(vector);
        let extents = |vars: &[Var]| vars.iter().map(|&var| extent(&ranges, var)).collect::<Vec<_>>();
        let typical = |extents: &[Index]| ranges.typical(&Index::product(extents));
        let shape = extents(&vars);
        let is_box = shape.iter().all(|extent| !extent.any_var(&mut |var| !matches!(var, Var::Dim(_))));
        // The copy runs even where no row would have read the elements.
        let is_inside = load.access.indices.iter().zip(&object.shape).all(|(index, size)| ranges.within(index, size));
        let pays = typical(&extents(&sharing)) >= LEAST_READS
            && typical(&ranges.axes[outputs..]).saturating_mul(length * bag.ty.bytes() as i64) >= LEAST_BYTES
            && typical(&shape) <= typical(&[bag.elements()]);
        (is_box && is_inside && pays && !function.is_data_dependent(&shape)).then(|| (load.clone(), vars))
    };
    eval.update_loads().into_iter().find_map(worthwhile)
}

/// Makes the Eval read a new bag of panels, and gives the Eval that fills it.
fn pack(function: &mut Function, eval: &mut Eval, outer: &Ranges, load: &Load, vars: &[Var]) -> Eval {
    let (ranges, schedule) = (eval.ranges(outer), eval.schedule.expect("it has panels"));
    let (vector, width) = (vars.len() - 1, schedule.width);
    let batch =
        vars[..vector].iter().take_while(|var| !matches!(var, Var::Axis(n) if *n >= eval.extents.len())).count();
    let panelled =
        |all: &[Index], panel: Index, place: Index| [&all[..batch], &[panel], &all[batch..vector], &[place]].concat();
    let place = |all: &[Index]| panelled(all, &all[vector] / width, &all[vector] % width);
    let extents: Vec<Index> = vars.iter().map(|&var| extent(&ranges, var)).collect();
    let shape = panelled(&extents, extents[vector].div_ceil(width), width.into());
    let bag = function.add_bag(Bag::new(load.fill.ty(), shape, Role::Temporary));
    let object = function.add_whole(bag);

    let own = |var: Var| match var {
        Var::Tile(_) | Var::Axis(_) => Some(vars.iter().position(|&each| each == var).map_or(Index::ZERO, Index::axis)),
        _ => None,
    };
    let source = function.load(load.access.object, load.access.indices.iter().map(|at| at.substitute(&own)).collect());
    let mut copy = Eval { extents, ..Eval::new(function, object, source) };
    copy.store.indices = place(&map::identity(vars.len()));
    copy.schedule = Some(Schedule { vector, rows: vector.checked_sub(1).map(|axis| (axis, COPIED_ROWS)), ..schedule });

    let packed = function.load(object, place(&vars.iter().map(|&var| var.into()).collect::<Vec<_>>()));
    eval.replace_loads(|each| (each == load).then(|| packed.clone()));
    copy
}
