//! Prints Worlds and kernels for dumps and tests.
//!
//! Values are numbered in order of appearance. One that is used once is written in place, and any other is named where
//! it is first needed.

use std::fmt::{self, Display, Formatter};

use coco::Op;
use coco::text::list;

use crate::program::{Action, Carry, Entry, Place, Port, Region, Size, Step};
use crate::walk::NodeMap;
use crate::{BufferId, Def, Kernel, Launch, Matrix, MatrixShape, Node, Nodes, Stmt, ValueType, World};

/// How deeply values are written in place. It trades the length of lines against their number.
const MOST_NESTED: u32 = 4;

/// Prints as `f32` or `f32x16`.
impl Display for ValueType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 { self.element.fmt(f) } else { write!(f, "{}x{}", self.element, self.lanes) }
    }
}

impl Display for BufferId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            BufferId::SHARED => f.write_str("shared"),
            BufferId::STACK => f.write_str("stack"),
            BufferId(n) => write!(f, "b{n}"),
        }
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Size::Fixed(value) => write!(f, "{value}"),
            Size::Slot(slot) => write!(f, "size{slot}"),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.region {
            Region::Input(n) => write!(f, "input{n}")?,
            Region::Output(n) => write!(f, "output{n}")?,
            Region::Block(n) => write!(f, "block{n}")?,
            region => f.write_str(&format!("{region:?}").to_lowercase())?,
        }
        if self.offset == Size::Fixed(0) { Ok(()) } else { write!(f, "+{}", self.offset) }
    }
}

impl Display for Port {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}[{}]", self.name, self.ty, list(&self.shape))?;
        self.quantisation.map_or(Ok(()), |(scale, zero_point)| write!(f, " quantised {scale:?} {zero_point}"))
    }
}

impl Display for Action {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Action::Run(steps) => write!(f, "run {steps:?}"),
            Action::Define { from, slots, shape_kernels, .. } => {
                let slots = list(slots.iter().map(|(slot, _)| Size::Slot(*slot)));
                write!(f, "define {slots} from {from} shapes {shape_kernels:?}")
            }
            Action::Require(check) => write!(f, "require size{} {:?}", check.slot, check.message),
            Action::Jump { to, unless } => write!(f, "jump {to} unless {unless}"),
            Action::Transfer { to, place, bytes } => write!(f, "transfer {bytes} at {place} to {to:?}"),
            Action::Reserve { region, bytes } => {
                write!(f, "reserve {bytes} in {}", Place { region: *region, offset: Size::Fixed(0) })
            }
        }
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "entry {:?} arena {} scratch {} {{", self.name, self.arena_bytes, self.scratch_bytes)?;
        for (slot, dim) in self.dims.iter().enumerate() {
            let name = dim.name.as_ref().map_or(String::new(), |name| format!(" {name:?}"));
            writeln!(f, "  dim size{slot}{name} {}..{}", dim.min, dim.max)?;
        }
        self.inputs.iter().try_for_each(|port| writeln!(f, "  input {port}"))?;
        self.outputs.iter().try_for_each(|port| writeln!(f, "  output {port}"))?;
        for Carry { input, output, growth } in &self.carries {
            let growth = growth.map(|it| format!(" axis {} from size{} to {}", it.axis, it.length, it.next));
            writeln!(f, "  carry {output} to {input}{}", growth.unwrap_or_default())?;
        }
        self.in_place.iter().try_for_each(|pair| writeln!(f, "  output{} over input{}", pair.output, pair.input))?;
        if !self.shape_kernels.is_empty() {
            let kernels = list(self.shape_kernels.iter().map(|kernel| format!("k{}", kernel.0)));
            writeln!(f, "  shapes {kernels} slots {}", self.slots)?;
        }
        self.checks.iter().try_for_each(|check| writeln!(f, "  require size{} {:?}", check.slot, check.message))?;
        for step in &self.steps {
            let (kernel, buffers) = (step.kernel.0, list(&step.buffers));
            let (Step { tasks, cycles, label, .. }, optional) = (step, if step.is_optional { " optional" } else { "" });
            writeln!(f, "  k{kernel}({buffers}){optional} tasks {tasks} cycles {cycles} {label:?}")?;
        }
        self.script.iter().enumerate().try_for_each(|(n, action)| writeln!(f, "  {n}: {action}"))?;
        writeln!(f, "}}")
    }
}

impl Display for World {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "world weights {} state {}", self.program.weights.bytes, self.program.state.bytes)?;
        if self.spec.is_empty() {
            writeln!(f)?
        } else {
            writeln!(f, " {}", self.spec)?
        }
        self.program.entries.iter().try_for_each(|entry| entry.fmt(f))?;
        self.kernels.iter().enumerate().try_for_each(|(n, kernel)| write!(f, "k{n} = {kernel}"))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {}", self.name)?;
        if let Some(Launch { threads, shared_bytes, overlaps }) = self.launch {
            write!(f, " threads {threads} shared {shared_bytes}{}", if overlaps { " overlaps" } else { "" })?;
        }
        if self.spec.is_empty() {
            writeln!(f, " {{")?
        } else {
            writeln!(f, " {} {{", self.spec)?
        }
        let (uses, names) = Default::default();
        let mut printer =
            Printer { nodes: &self.nodes, uses, names, named: Vec::new(), count: 0, depth: 1, text: String::new() };
        self.buffers.iter().for_each(|buffer| printer.count_value(buffer.bytes));
        printer.count_block(&self.body);
        for (n, buffer) in self.buffers.iter().enumerate() {
            let bytes = printer.value(buffer.bytes, 0);
            let slack = if buffer.slack == 0 { String::new() } else { format!(" slack {}", buffer.slack) };
            printer.line(format_args!("buffer b{n}: {bytes} bytes{slack}"));
        }
        self.registers.iter().enumerate().for_each(|(n, ty)| printer.line(format_args!("register r{n}: {ty}")));
        self.body.iter().for_each(|stmt| printer.stmt(stmt));
        writeln!(f, "{}}}", printer.text)
    }
}

struct Printer<'a> {
    nodes: &'a Nodes,
    uses: NodeMap<u32>,
    names: NodeMap<Option<u32>>,
    /// The nodes whose names are in scope.
    named: Vec<Node>,
    count: u32,
    depth: usize,
    text: String,
}

impl Printer<'_> {
    fn count_block(&mut self, block: &[Stmt]) {
        for stmt in block {
            stmt.values().for_each(|value| self.count_value(value));
            stmt.blocks().for_each(|inner| self.count_block(inner));
        }
    }

    fn count_value(&mut self, node: Node) {
        if self.uses.set(node, self.uses.get(node) + 1) == 0 {
            self.nodes[node].operands().for_each(|operand| self.count_value(operand));
        }
    }

    fn line(&mut self, line: impl Display) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.depth));
    }

    fn name(&mut self, node: Node) -> String {
        self.names.set(node, Some(self.count));
        self.named.push(node);
        self.count += 1;
        format!("%{}", self.count - 1)
    }

    fn value(&mut self, node: Node, nesting: u32) -> String {
        if let Some(name) = self.names.get(node) {
            return format!("%{name}");
        }
        let leaf = self.nodes[node].operands().next().is_none();
        if leaf || self.uses.get(node) == 1 && nesting < MOST_NESTED {
            return self.definition(node, nesting + 1);
        }
        let (definition, name) = (self.definition(node, 1), self.name(node));
        self.line(format_args!("{name} = {definition}"));
        name
    }

    fn definition(&mut self, node: Node, nesting: u32) -> String {
        let (nodes, ty) = (self.nodes, self.nodes.ty(node));
        let operands: Vec<String> = nodes[node].operands().map(|operand| self.value(operand, nesting)).collect();
        let infix = |sign| if nesting > 1 { format!("({})", operands.join(sign)) } else { operands.join(sign) };
        match &nodes[node] {
            Def::Const(value) if ty == ValueType::INDEX => value.to_int().to_string(),
            Def::Const(value) if ty.lanes == 1 => value.to_string(),
            Def::Const(value) => format!("{value}x{}", ty.lanes),
            Def::Bound(n) => format!("unbound{n}"),
            Def::Size(slot) => format!("size{slot}"),
            Def::FirstTask => "first_task".into(),
            Def::EndTask => "end_task".into(),
            Def::RunStart => "run_start".into(),
            Def::Thread => "thread".into(),
            Def::Apply(Op::Add, _) => infix(" + "),
            Def::Apply(Op::Sub, _) => infix(" - "),
            Def::Apply(Op::Mul, _) => infix(" * "),
            Def::Apply(op, _) => format!("{op}({})", list(operands)),
            Def::Splat(_) => format!("splat{}({})", ty.lanes, operands[0]),
            Def::Products(side, _) => format!("products{side}x{side}({})", list(operands)),
            Def::Words(_) => format!("words({})", operands[0]),
            Def::Build(_) => format!("[{}]", list(operands)),
            Def::Permute(.., picks) => {
                let picks = picks.iter().map(|pick| pick.map_or("_".into(), |lane| lane.to_string()));
                format!("permute({}, [{}])", list(operands), list(picks))
            }
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        let outer = self.named.len();
        self.depth += 1;
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
        self.named.drain(outer..).for_each(|node| _ = self.names.set(node, None));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Stmt::Let(node) = *stmt
            && self.names.get(node).is_none()
        {
            let (definition, name) = (self.definition(node, 1), self.name(node));
            return self.line(format_args!("let {name} = {definition}"));
        }
        let values: Vec<String> = stmt.values().map(|value| self.value(value, 0)).collect();
        let bound = stmt.bound().map(|node| self.name(node)).unwrap_or_default();
        self.line(match stmt {
            Stmt::Load { result, buffer, .. } => {
                let mask = values.get(1).map_or(String::new(), |mask| format!(" if {mask}"));
                format!("{bound}: {} = {buffer}[{}]{mask}", self.nodes.ty(*result), values[0])
            }
            Stmt::Store { buffer, .. } => format!("{buffer}[{}] = {}", values[0], values[1]),
            Stmt::Prefetch { buffer, level, .. } => format!("prefetch {buffer} byte {} level {level}", values[0]),
            Stmt::Get { register, .. } => format!("{bound} = r{}", register.0),
            Stmt::Set { register, .. } => format!("r{} = {}", register.0, values[0]),
            Stmt::Let(_) => format!("let {}", values[0]),
            Stmt::For { unroll: 1, .. } => format!("for {bound} in {} .. {} {{", values[0], values[1]),
            Stmt::For { unroll, .. } => format!("for {bound} in {} .. {} unroll {unroll} {{", values[0], values[1]),
            Stmt::If { .. } => format!("if {} {{", values[0]),
            Stmt::Fault => "fault".into(),
            Stmt::Copy { ty, buffer, is_reused, .. } => {
                let mask = values.get(2).map_or(String::new(), |mask| format!(" if {mask}"));
                let cache = if *is_reused { " reused" } else { "" };
                format!("copy {}[{}]: {ty} = {buffer}[{}]{mask}{cache}", BufferId::SHARED, values[0], values[1])
            }
            Stmt::Commit => "commit".into(),
            Stmt::Barrier(barrier) => format!("barrier {barrier:?}"),
            Stmt::Matrix { shape: MatrixShape { rows, columns, words }, operation, .. } => {
                let operation = match operation {
                    Matrix::Clear => "clear".into(),
                    Matrix::Multiply(ty, [data, weights]) => {
                        format!("multiply {ty} {data}, {weights} at {}", list(values))
                    }
                    Matrix::Store => "store".into(),
                };
                format!("matrix {rows}x{columns}x{words} {operation}")
            }
            Stmt::Warp { operation, .. } => format!("{bound} = warp {operation:?} {}", list(values)),
        });
        for (n, block) in stmt.blocks().enumerate().filter(|(n, block)| *n == 0 || !block.is_empty()) {
            if n > 0 {
                self.line("} else {");
            }
            self.block(block);
        }
        if stmt.blocks().next().is_some() {
            self.line("}");
        }
    }
}
