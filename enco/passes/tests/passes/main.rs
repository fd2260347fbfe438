//! Each pass on text: what it makes of a function, and that the evaluator gives the same results before and after.

mod clean_up;
mod fusion;
mod integers;
mod microcontrollers;
mod movement;
mod storage;

use std::sync::Arc;

use coco::evaluate::{self, Tensor};
use coco::schedule::{Candidate, Schedule, Want};
use coco::spec::Spec;
use coco::{Backend, Eval, Function, Ranges};
use expect_test::Expect;
use phase::Registry;

/// Runs vectors of 4 along output axis 1 where there is a reduction, and along any axis otherwise.
struct Toy;

impl Backend for Toy {
    fn candidates(&self, function: &Function, eval: &Eval, _: &Ranges, _: &Spec) -> Vec<Candidate> {
        let loads = eval.loads();
        let candidate = |axis: usize| {
            let wants = loads.iter().map(|load| &load.access).chain([&eval.store]).filter_map(|access| {
                let at = function.coordinates(access).iter().position(|index| index.uses_axis(axis))?;
                Some(Want {
                    bag: function[access.object].bag,
                    axis: at,
                    penalty: 1e3 * eval.reduction.len() as f64 + 1.0,
                })
            });
            Candidate { cycles: 1.0, wants: wants.collect() }
        };
        (0..eval.extents.len()).filter(|&axis| axis == 1 || eval.reduction.is_empty()).map(candidate).collect()
    }

    fn integer_factor(&self, _: &Spec) -> coco::Type {
        coco::Type::U8
    }

    fn schedule(&self, _: &Function, eval: &Eval, _: &Ranges, _: &Spec) -> Eval {
        Eval { schedule: Some(Schedule::along(1, 4)), ..eval.clone() }
    }
}

fn results(function: &Function) -> Vec<Tensor> {
    let input = |(n, port): (usize, &coco::Port)| {
        let bag = &function[port.bag];
        let shape: Vec<i64> = bag.shape.iter().map(|extent| extent.evaluate(&|_| 5)).collect();
        let values = (0..shape.iter().product::<i64>()).map(|at| (at as f64 * 0.7 + n as f64).sin());
        let values = values.map(|value| if bag.ty.is_float() { value } else { value * 127.0 });
        Tensor::from_f64(bag.ty, &shape, values)
    };
    let inputs: Vec<Tensor> = function.inputs.iter().enumerate().map(input).collect();
    let mut session = evaluate::Session::new(function);
    // The second run shows what the first left in the state.
    (0..2).flat_map(|_| session.run(&inputs).unwrap()).collect()
}

fn check(passes: &str, body: &str, expected: Expect) {
    check_for("", passes, body, expected);
}

/// With a spec of these entries.
fn check_for(entries: &str, passes: &str, body: &str, expected: Expect) {
    let mut before: Function = format!("func \"f\" {{\n{body}\n}}").parse().unwrap();
    before.spec = format!("dl_spec<{entries}>").parse().unwrap();
    let (mut registry, mut after) = (Registry::new(), before.clone());
    modelc_passes::register(&mut registry, Arc::new(Toy));
    registry.run(&format!("func({passes})"), &mut after).unwrap();
    expected.assert_eq(&after.to_string());
    for (old, new) in results(&before).into_iter().zip(results(&after)) {
        assert!(old.elements().all(|value| value.to_f64().is_finite()), "the inputs do not suit this function");
        compare::check_elements(&new, &old, 0.0, 1e-5).unwrap();
    }
}
