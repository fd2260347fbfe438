//! Prints modules, functions, their declarations and their instructions.

use std::fmt::{self, Formatter};

use super::list;
use super::print_expr::write_eval;
use crate::{
    BagId, Constraint, Control, Dim, Eval, Function, Instr, Module, ObjectId, Placement, Port, Quantisation, Relation,
    Role, Scalar, Shuffle, Span, Work,
};
use crate::{Group, Growth, Member};

/// The most elements of a constant that are printed.
const MOST_ELEMENTS: usize = 32;

impl fmt::Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.spec.is_empty() {
            writeln!(f, "module {}", self.spec)?;
        }
        self.functions.iter().try_for_each(|function| function.fmt(f))
    }
}

impl fmt::Display for Eval {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_eval(f, self, true, &|object| format!("o{}", object.0), "")
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let relation = if self.relation == Relation::Zero { "==" } else { ">=" };
        write!(f, "{} {relation} 0 {:?}", self.index, self.message)
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Control::Define { dims, from } => {
                write!(f, "define [{}] = b{}", list(dims.iter().map(|n| format!("d{n}"))), from.0)
            }
            Control::Require(constraint) => write!(f, "check {constraint}"),
            Control::If(index) => write!(f, "when {index}"),
            Control::Else => f.write_str("otherwise"),
            Control::Loop => f.write_str("loop"),
            Control::Break(index) => write!(f, "break {index}"),
            Control::End => f.write_str("end"),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "func {:?}", self.name)?;
        if !self.spec.is_empty() {
            write!(f, " {}", self.spec)?;
        }
        writeln!(f, " {{")?;
        let printer = Printer::new(self);
        printer.dims(f)?;
        printer.declarations(f)?;
        self.body.iter().try_for_each(|instr| printer.instr(f, instr))?;
        writeln!(f, "}}")
    }
}

struct Printer<'a> {
    function: &'a Function,
    /// For each bag, the first object that prints as the bag's name.
    wholes: Vec<Option<ObjectId>>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function) -> Self {
        let mut printer = Printer { function, wholes: vec![None; function.bags.len()] };
        for id in function.object_ids() {
            if function.is_whole(id) && function[id].source.is_none() {
                printer.wholes[function[id].bag.0].get_or_insert(id);
            }
        }
        printer
    }

    /// If the object prints as its bag's name, the first object that does so.
    fn as_bag(&self, id: ObjectId) -> Option<ObjectId> {
        self.wholes[self.function[id].bag.0].filter(|&whole| self.function[whole] == self.function[id])
    }

    fn name(&self, id: ObjectId) -> String {
        self.as_bag(id).map_or_else(|| format!("o{}", id.0), |_| format!("b{}", self.function[id].bag.0))
    }

    fn dims(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (n, dim) in self.function.dims.iter().enumerate() {
            write!(f, "  dim d{n}{}", if dim.defined { " defined" } else { "" })?;
            if let Some(name) = &dim.name {
                write!(f, " {name:?}")?;
            }
            if (dim.min, dim.max) != (1, Dim::LIMIT) {
                write!(f, " {}..{}", dim.min, dim.max)?;
            }
            writeln!(f)?;
        }
        for constraint in &self.function.constraints {
            writeln!(f, "  require {constraint}")?;
        }
        for carry in &self.function.carries {
            match &carry.growth {
                Some(Growth { axis, length, next }) => writeln!(f, "  carry axis {axis} from d{length} to {next}")?,
                None => writeln!(f, "  carry")?,
            }
        }
        Ok(())
    }

    fn declarations(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        let (mut bags, mut objects) = (Vec::new(), Vec::new());
        for instr in &function.body {
            bags.extend(instr.reads(function).into_iter().chain(instr.writes(function)));
            objects.extend(instr.objects());
        }
        let mut used = vec![false; function.bags.len()];
        while let Some(bag) = bags.pop() {
            match (std::mem::replace(&mut used[bag.0], true), &function[bag].placement) {
                (false, Some(Placement::Above(others))) => bags.extend(others),
                (false, Some(Placement::Over(other))) => bags.push(*other),
                _ => {}
            }
        }
        for port in function.inputs.iter().chain(&function.outputs) {
            used[port.bag.0] = false;
            self.bag(f, port.bag, Some(port))?;
        }
        function.bag_ids().filter(|bag| used[bag.0]).try_for_each(|bag| self.bag(f, bag, None))?;
        objects.sort_unstable();
        objects.dedup();
        objects.into_iter().filter(|&id| self.as_bag(id).is_none()).try_for_each(|id| self.object(f, id))
    }

    fn bag(&self, f: &mut Formatter<'_>, id: BagId, port: Option<&Port>) -> fmt::Result {
        let bag = &self.function[id];
        let (role, data) = match &bag.role {
            Role::Input => ("input", None),
            Role::Output => ("output", None),
            Role::Constant(data) => ("const", Some(data)),
            Role::State(data) => ("state", Some(data)),
            Role::Temporary => ("temp", None),
            Role::Local => ("local", None),
            Role::Variable => ("var", None),
        };
        write!(f, "  {role} b{}: {}[{}]", id.0, bag.ty, list(&bag.shape))?;
        if let Some(data) = data.filter(|data| data.len() <= MOST_ELEMENTS * bag.ty.bytes()) {
            let elements = data.chunks_exact(bag.ty.bytes()).map(|bytes| Scalar::read(bag.ty, bytes).digits());
            write!(f, " = [{}]", list(elements))?;
        }
        if let Some(port) = port {
            if port.name != format!("b{}", id.0) {
                write!(f, " {:?}", port.name)?;
            }
            quantisation(f, &port.quantisation)?;
        }
        bag.key.map_or(Ok(()), |key| write!(f, " key {key}"))?;
        if let Some(layout) = &bag.layout {
            write!(f, " order [{}]", list(&layout.order))?;
        }
        match &bag.placement {
            Some(Placement::At(offset)) => writeln!(f, " at {offset}"),
            Some(Placement::Above(bags)) => writeln!(f, " above [{}]", list(bags.iter().map(|b| format!("b{}", b.0)))),
            Some(Placement::Over(other)) => writeln!(f, " over b{}", other.0),
            Some(Placement::Block(block)) => writeln!(f, " block {block}"),
            None => writeln!(f),
        }
    }

    fn object(&self, f: &mut Formatter<'_>, id: ObjectId) -> fmt::Result {
        let object = &self.function[id];
        write!(f, "  object o{} = b{}", id.0, object.bag.0)?;
        if !self.function.is_whole(id) {
            write!(f, "[{}] over [{}]", list(&object.map), list(&object.shape))?;
        }
        if let Some(source) = &object.source {
            write!(f, " {:?}", source.name)?;
            quantisation(f, &source.quantisation)?;
        }
        writeln!(f)
    }

    fn instr(&self, f: &mut Formatter<'_>, instr: &Instr) -> fmt::Result {
        match &instr.work {
            Work::Copy { from, into } => write!(f, "  copy {} -> {}", self.name(*from), self.name(*into))?,
            Work::Shuffle(moves) => shuffle(f, moves)?,
            Work::Eval(eval) => self.eval(f, eval, "  ")?,
            Work::Ordered(eval) => writeln!(f, "  ordered").and_then(|()| self.eval(f, eval, "  "))?,
            Work::Control(control) => write!(f, "  {control}")?,
            Work::Group(group) => {
                writeln!(f, "  group [{}]{} {{", list(&group.tiles), if group.slides { " slides" } else { "" })?;
                self.members(f, group, &group.members(), "    ")?;
                write!(f, "  }}")?;
            }
        }
        if !instr.nodes.is_empty() {
            write!(f, " @ {}", list(instr.nodes.iter().map(|node| format!("{node:?}"))))?;
        }
        writeln!(f)
    }

    fn members(&self, f: &mut Formatter<'_>, group: &Group, members: &[Member], indent: &str) -> fmt::Result {
        members.iter().try_for_each(|member| match member {
            Member::Eval(n) => self.eval(f, &group.evals[*n], indent).and_then(|()| writeln!(f)),
            Member::Loop { counter, body } => {
                writeln!(f, "{indent}for t{counter} in {} {{", group.counters()[*counter])?;
                self.members(f, group, body, &format!("{indent}  "))?;
                writeln!(f, "{indent}}}")
            }
        })
    }

    fn eval(&self, f: &mut Formatter<'_>, eval: &Eval, indent: &str) -> fmt::Result {
        // Loads that print the same must be one subexpression, as they will be after parsing.
        let mut eval = eval.clone();
        eval.edit_accesses(|access| access.object = self.as_bag(access.object).unwrap_or(access.object));
        let over = eval.extents != self.function[eval.store.object].shape;
        write_eval(f, &eval, over, &|object| self.name(object), indent)
    }
}

fn quantisation(f: &mut Formatter<'_>, quantisation: &Option<Quantisation>) -> fmt::Result {
    let Some(Quantisation { scales, zero_points, axis }) = quantisation else { return Ok(()) };
    let scales = scales.iter().map(|&scale| Scalar::from(scale).digits());
    write!(f, " quantised [{}] [{}]", list(scales), list(zero_points))?;
    if *axis == 0 { Ok(()) } else { write!(f, " axis {axis}") }
}

fn shuffle(f: &mut Formatter<'_>, shuffle: &Shuffle) -> fmt::Result {
    let span = |span: &Span| {
        let start = if span.start.is(0) { String::new() } else { format!(" from {}", span.start) };
        let step = if span.step == 1 { String::new() } else { format!(" step {}", span.step) };
        format!("{}{start}{step}", span.count)
    };
    let pieces = shuffle.pieces.iter();
    let mut lines: Vec<String> =
        pieces.map(|piece| format!("[{}] <- [{}]", list(piece.spans.iter().map(span)), list(&piece.source))).collect();
    lines.extend(shuffle.table.iter().map(|(into, from)| format!("{into} <- {from}")));
    write!(f, "  shuffle b{} -> b{} {{", shuffle.from.0, shuffle.into.0)?;
    if let [line] = &lines[..] {
        return write!(f, " {line} }}");
    }
    lines.iter().try_for_each(|line| write!(f, "\n    {line}"))?;
    write!(f, "\n  }}")
}
