//! `--carry`: hands pairs of an imported function's ports to the session, which feeds each output to the next run.

pub(crate) mod dims;
mod names;

use coco::index::Var;
use coco::{
    BagId, Carry, Constraint, Dim, Error, Eval, Expr, Function, Growth, Index, Instr, Module, Port, Relation, Result,
    Role, Uses, Work,
};

use crate::graph::constraints::dims_of;
use crate::input_shapes::listed;
use dims::Values;

/// The inputs of a language model that follow from how many tokens it has seen.
const MASK: &str = "attention_mask";
const POSITIONS: &str = "position_ids";

/// An output and an input, each by its bag.
type Pair = [BagId; 2];

/// Each setting is `OUT=IN`, `auto` or `all`, and must apply to some entry.
pub fn apply(module: &mut Module, settings: &[String]) -> Result<()> {
    for setting in settings {
        if module.functions.iter().all(|function| pairs(function, setting).is_empty()) {
            let names = |ports: fn(&Function) -> &Vec<Port>| {
                listed(module.functions.iter().flat_map(ports).map(|port| &port.name))
            };
            let fault = match &setting[..] {
                "auto" | "all" => "no output is named as the next value of an input; name a pair as OUT=IN",
                _ => "write `auto`, `all`, or an output and an input as OUT=IN",
            };
            let (outputs, inputs) = (names(|function| &function.outputs), names(|function| &function.inputs));
            return Err(Error::usage(format!(
                "--carry {setting}: {fault}; the outputs are {outputs}, and the inputs {inputs}"
            )));
        }
    }
    for function in &mut module.functions {
        let mut all: Vec<Pair> = settings.iter().flat_map(|setting| pairs(function, setting)).collect();
        all.sort_by_key(|&[output, input]| (input, output));
        all.dedup();
        if !all.is_empty() {
            carry(function, &all, settings.iter().any(|setting| setting == "all"))?;
        }
    }
    Ok(())
}

fn pairs(function: &Function, setting: &str) -> Vec<Pair> {
    let is_meant = |output: &Port, input: &Port| match setting {
        "auto" | "all" => names::are_paired(&output.name, &input.name),
        _ => setting.strip_prefix(&output.name).and_then(|rest| rest.strip_prefix('=')) == Some(&input.name),
    };
    let all = function.outputs.iter().flat_map(|output| function.inputs.iter().map(move |input| (output, input)));
    all.filter(|(output, input)| is_meant(output, input)).map(|(output, input)| [output.bag, input.bag]).collect()
}

fn name(function: &Function, bag: BagId) -> &str {
    let mut ports = function.inputs.iter().chain(&function.outputs);
    &ports.find(|port| port.bag == bag).expect("the bag is a port's").name
}

fn refusal(function: &Function, [output, input]: Pair, fault: &str) -> Error {
    Error::usage(format!("--carry {}={}: {fault}", name(function, output), name(function, input)))
}

/// `counts` says whether the mask and the positions are made here too.
fn carry(function: &mut Function, pairs: &[Pair], counts: bool) -> Result<()> {
    let is_counted =
        |port: &&Port| counts && [MASK, POSITIONS].contains(&&port.name[..]) && function[port.bag].shape.len() == 2;
    let counted: Vec<Port> = function.inputs.iter().filter(is_counted).cloned().collect();
    let is_callers = |port: &&Port| !is_counted(port) && pairs.iter().all(|[_, input]| *input != port.bag);
    let shapes: Vec<Vec<Index>> =
        function.inputs.iter().filter(is_callers).map(|port| function[port.bag].shape.clone()).collect();
    let is_given = |dim: usize| shapes.iter().flatten().any(|extent| *extent == Index::dim(dim));

    let (solved, mut values, mut axes) = (Values::solved(function, is_given), Values::default(), Vec::new());
    for (n, &pair) in pairs.iter().enumerate() {
        if pairs[..n].iter().any(|other| other[0] == pair[0] || other[1] == pair[1]) {
            return Err(refusal(function, pair, "one of them is in another pair too"));
        }
        let axis = changing_axis(function, pair, &solved, &is_given, &mut values);
        axes.push(axis.map_err(|fault| refusal(function, pair, &fault))?);
    }
    let growing = || pairs.iter().zip(&axes).filter_map(|(&pair, &axis)| Some((pair, axis?)));
    let past = growing().next().map(|([_, input], axis)| function[input].shape[axis].clone());
    for port in &counted {
        let (Some(past), Some(tokens)) = (&past, shapes.iter().find(|shape| shape.len() >= 2)) else {
            return Err(Error::usage(format!(
                "--carry all: no cache grows, so `{}` cannot be made; use auto",
                port.name
            )));
        };
        count(function, port, [&tokens[0], &tokens[1], past], &is_given, &mut values);
    }
    for (pair, axis) in growing() {
        values.0.remove(&dims_of(&function[pair[1]].shape[axis])[0]);
    }

    // Tensors that reach one length share their room.
    let (mut nexts, mut rooms) = (Vec::new(), Vec::new());
    for ([output, input], axis) in growing() {
        if !nexts.contains(&function[output].shape[axis]) {
            nexts.push(function[output].shape[axis].clone());
            rooms.push(Dim { name: None, ..function.dims[dims_of(&function[input].shape[axis])[0]].clone() });
        }
    }
    let (renamed, first) = dims::replace(function, &values, rooms);
    let nexts: Vec<Index> = nexts.iter().map(|next| renamed.apply(next)).collect();
    for (&pair @ [output, input], axis) in pairs.iter().zip(axes) {
        let room = |axis: usize| {
            first + nexts.iter().position(|next| *next == function[output].shape[axis]).expect("it is listed")
        };
        let growth = axis.map(|axis| (axis, room(axis))).map(|(axis, room)| give_room(function, pair, axis, room));
        function.carries.push(Carry { growth });
        for (ports, bag) in [(&mut function.outputs, output), (&mut function.inputs, input)] {
            ports.sort_by_key(|port| port.bag == bag);
        }
    }
    Ok(())
}

fn require_equal(function: &mut Function, a: &Index, b: &Index, message: String) {
    function.constraints.push(Constraint { index: a - b, relation: Relation::Zero, message });
}

/// The axis along which the output differs from the input, if any. Gives values to the input's other dimensions.
fn changing_axis(
    function: &mut Function,
    [output, input]: Pair,
    solved: &Values,
    is_given: &impl Fn(usize) -> bool,
    values: &mut Values,
) -> Result<Option<usize>, String> {
    let (from, into, ranges) = (function[output].clone(), function[input].clone(), function.ranges());
    let differ = |(a, b): (&Index, &Index)| ranges.less(a, b) || ranges.less(b, a);
    let is_free = |extent: &Index| dims_of(extent).iter().any(|&dim| !is_given(dim));
    let fixed = from.shape.iter().zip(&into.shape).filter(|(_, extent)| !is_free(extent));
    if from.ty != into.ty || from.shape.len() != into.shape.len() || fixed.clone().any(differ) {
        return Err(format!("the output is {}{:?}, and the input {}{:?}", from.ty, from.shape, into.ty, into.shape));
    }
    if function.is_data_dependent(&from.shape) {
        return Err("the output's shape depends on data".into());
    }
    for (next, extent) in fixed {
        require_equal(function, next, extent, format!("`{}` changes its shape", name(function, input)));
    }
    let mut changing = None;
    for (axis, (next, extent)) in from.shape.iter().zip(&into.shape).enumerate().filter(|(_, (_, it))| is_free(it)) {
        let (dim, value) = (dims_of(extent)[0], solved.apply(extent));
        let Dim { min, max, .. } = function.dims[dim];
        // What stays empty once it is cannot be a length. It broadcasts against an input's dimension.
        let is_stuck = next.evaluate(&|var| if var == Var::Dim(dim) { 0 } else { 2 }) == 0;
        let others = Vec::from_iter(dims_of(next).into_iter().filter(|&other| is_given(other)));
        match ranges.equal(&value, &solved.apply(next)) || is_stuck {
            true if !is_free(&value) => _ = values.0.insert(dim, value),
            true if let [other] = others[..] => {
                values.0.insert(dim, Index::dim(other));
                require_equal(function, next, extent, format!("`{}` changes its shape", name(function, input)));
            }
            true if max < Dim::LIMIT => _ = values.0.insert(dim, max.into()),
            true => return Err(format!("nothing gives the input's dimension {axis}; set it with --shape or --dim")),
            false if min > 0 => return Err(format!("the input starts empty, but its dimension {axis} cannot be 0")),
            false if changing.replace(axis).is_some() => {
                return Err("two dimensions change from run to run; fix one with --shape or --dim".into());
            }
            false => {}
        }
    }
    Ok(changing)
}

/// Computes the mask or the positions in place of the input.
fn count(
    function: &mut Function,
    port: &Port,
    [batch, new, past]: [&Index; 3],
    is_given: &impl Fn(usize) -> bool,
    values: &mut Values,
) {
    let (length, value) =
        if port.name == MASK { (past + new, Index::ONE) } else { (new.clone(), past + Index::axis(1)) };
    for (extent, wanted) in function[port.bag].shape.clone().iter().zip([batch, &length]) {
        values.0.extend(dims_of(extent).into_iter().filter(|&dim| !is_given(dim)).map(|dim| (dim, wanted.clone())));
        require_equal(function, extent, wanted, format!("`{}` does not fit the tokens", port.name));
    }
    function.inputs.retain(|other| other.bag != port.bag);
    function[port.bag].role = Role::Temporary;
    let whole = function.add_whole(port.bag);
    let eval = Eval::new(function, whole, Expr::index(value).cast(function[port.bag].ty));
    function.body.insert(0, Instr { work: Work::Eval(eval), nodes: vec![format!("input {}", port.name)] });
}

/// Gives both bags, and the variables that may come to lie in them, the dimension `room` along the axis. The output's
/// elements are then computed straight into it, so that no pass copies those that stay.
fn give_room(function: &mut Function, [output, input]: Pair, axis: usize, room: usize) -> Growth {
    let (shape, length) = (function[output].shape.clone(), function[input].shape[axis].clone());
    let uses = Uses::of(function);
    let (mut bag, mut copies) = (output, Vec::new());
    while let [position] = *uses.writers(bag)
        && let Work::Copy { from, into } = function.body[position].work
        && function.is_whole(from)
        && function.is_whole(into)
        && function.bag_of(from).role == Role::Temporary
    {
        bag = function[from].bag;
        copies.push((position, bag));
    }
    for (position, bag) in copies {
        function.body.remove(position);
        function.objects.iter_mut().filter(|object| object.bag == bag).for_each(|object| object.bag = output);
    }
    for bag in function.bag_ids() {
        if bag == input || bag == output || function[bag].role == Role::Variable && function[bag].shape == shape {
            function[bag].shape[axis] = Index::dim(room);
        }
    }
    let (name, most) = (name(function, input).to_string(), function.dims[room].max);
    for index in [&shape[axis], &length].map(|used| Index::dim(room) - used) {
        let message = format!("the carried `{name}` would grow past its bound of {most}; reset the session");
        if function.constraints.iter().all(|other| other.index != index) {
            function.constraints.push(Constraint { index, relation: Relation::NotNegative, message });
        }
    }
    Growth { axis, length: dims_of(&length)[0], next: shape[axis].clone() }
}
