//! Variants of a function that are run only to learn from: their further ports come before the function's own.

use coco::index::map;
use coco::{Bag, Eval, Expr, Function, Index, Instr, Op, Port, Role, Type, Work};

use crate::{Goal, Layer, Operand};

/// The function, with each operand as an output of `f32`.
pub fn showing(function: &Function, operands: &[Operand]) -> Function {
    let mut function = function.clone();
    for (number, operand) in operands.iter().enumerate() {
        let bag = function.add_bag(Bag::new(Type::F32, function[operand.bag].shape.clone(), Role::Output));
        let (from, into) = (function.add_whole(operand.bag), function.add_whole(bag));
        let value = function.load(from, map::identity(function[bag].shape.len())).cast(Type::F32);
        let work = Work::Eval(Eval::new(&function, into, value));
        function.body.push(Instr { work, nodes: Vec::new() });
        function.outputs.insert(number, Port { name: format!("operand {number}"), bag, quantisation: None });
    }
    function
}

/// The function with an input of one truth for each layer, which says whether that is narrow. So one library shows what
/// each layer costs. The layers are in the order of their instructions.
pub fn with_switches(function: &Function, layers: &[&Layer], goal: Goal) -> Function {
    let (mut function, mut copies) = (function.clone(), Vec::<Layer>::new());
    let bag = function.add_bag(Bag::new(Type::Bool, vec![(layers.len() as i64).into()], Role::Input));
    function.inputs.insert(0, Port { name: "narrow layers".into(), bag, quantisation: None });
    let switches = function.add_whole(bag);
    for (position, mut instr) in std::mem::take(&mut function.body).into_iter().enumerate() {
        let original = instr.clone();
        for (number, &layer) in layers.iter().enumerate().filter(|(_, layer)| layer.position == position) {
            let (eval, mut copy) = (&mut instr.evals_mut()[0], original.clone());
            let bag = function.add_bag(Bag::new(eval.value.ty(), eval.extents.clone(), Role::Temporary));
            let (object, indices) = (function.add_whole(bag), map::identity(eval.extents.len()));
            let switch = function.load(switches, vec![Index::from(number as i64)]);
            eval.value = Expr::apply(Op::Select, [switch, function.load(object, indices.clone()), eval.value.clone()]);
            copy.evals_mut()[0].store = coco::expr::Access { object, indices };
            copies.push(Layer { position: function.body.len(), ..layer.clone() });
            function.body.push(copy);
        }
        function.body.push(instr);
    }
    crate::narrow(&function, &Vec::from_iter(&copies), goal)
}
