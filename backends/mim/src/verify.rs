//! The verifier: types, the scopes of bound values, and steps against their kernels. Every error is a fault in modelc.

use coco::{Error, Result, Type};

use crate::program::{Action, Entry, Image, KernelId, Region, Size, Step};
use crate::walk::NodeMap;
use crate::{BufferId, Def, Kernel, MATRIX_SIDE, Matrix, Node, Nodes, RegisterId, Stmt, ValueType, Warp, World};

/// Returns a `Bug` with the message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(Error::bug(format!($($message)+)));
        }
    };
}

impl World {
    pub fn verify(&self) -> Result<()> {
        let check = |(n, kernel): (usize, &Kernel)| {
            kernel.check().map_err(|error| error.within(format!("k{n} {}", kernel.name)))
        };
        let slots = self.kernels.iter().enumerate().map(check).collect::<Result<Vec<u32>>>()?;
        image(&self.program.weights).and(image(&self.program.state))?;
        for entry in &self.program.entries {
            let checker = EntryChecker { world: self, entry, slots: &slots };
            checker.check().map_err(|error| error.within(format_args!("entry {:?}", entry.name)))?;
        }
        Ok(())
    }
}

fn image(image: &Image) -> Result<()> {
    let mut end = 0;
    for (offset, data) in &image.parts {
        ensure!(end <= *offset, "the parts of an image overlap at {offset}");
        end = offset + data.len() as u64;
    }
    ensure!(end <= image.bytes, "an image of {} bytes has a part that ends at {end}", image.bytes);
    Ok(())
}

struct EntryChecker<'a> {
    world: &'a World,
    entry: &'a Entry,
    /// How many sizes each kernel needs.
    slots: &'a [u32],
}

impl EntryChecker<'_> {
    fn check(&self) -> Result<()> {
        let entry = self.entry;
        let dims = entry.dims.len() as u32;
        ensure!(
            dims == entry.slots || dims < entry.slots && !entry.shape_kernels.is_empty(),
            "nothing fills its sizes"
        );
        for port in &entry.inputs {
            let open = |extent: &Size| !matches!(extent, Size::Slot(slot) if *slot >= dims);
            ensure!(port.shape.iter().all(open), "input {:?} has a computed extent", port.name);
        }
        let extents = entry.all_outputs().flat_map(|port| port.shape.iter().copied());
        let checks = entry.checks.iter().map(|check| Size::Slot(check.slot));
        extents.chain(checks).chain([entry.arena_bytes, entry.scratch_bytes]).try_for_each(|size| self.size(size))?;
        entry.shape_kernels.iter().try_for_each(|&kernel| self.kernel(kernel, 1).map(drop))?;
        for action in &entry.script {
            match action {
                Action::Run(steps) => {
                    ensure!(steps.end as usize <= entry.steps.len(), "there is no step {}", steps.end - 1);
                }
                Action::Jump { to, unless } => {
                    ensure!(*to as usize <= entry.script.len(), "a jump leaves the script");
                    if let Size::Slot(_) = unless {
                        self.size(*unless)?;
                    }
                }
                Action::Define { slots, shape_kernels, .. } => {
                    ensure!(
                        shape_kernels.end <= entry.shape_kernels.len(),
                        "there is no shape kernel {}",
                        shape_kernels.end - 1
                    );
                    slots.iter().try_for_each(|(slot, _)| self.size(Size::Slot(*slot)))?;
                }
                Action::Require(check) => self.size(Size::Slot(check.slot))?,
                Action::Reserve { bytes, .. } | Action::Transfer { bytes, .. } => self.size(*bytes)?,
            }
        }
        let step = |(n, step): (usize, &Step)| {
            self.step(step).map_err(|error| error.within(format!("step {n} {:?}", step.label)))
        };
        entry.steps.iter().enumerate().try_for_each(step)
    }

    fn size(&self, size: Size) -> Result<()> {
        match size {
            Size::Fixed(0..) => Ok(()),
            Size::Slot(slot) if slot < self.entry.slots => Ok(()),
            _ => Err(Error::bug(format!("{size} is no size"))),
        }
    }

    fn kernel(&self, id: KernelId, buffers: usize) -> Result<&Kernel> {
        let kernel =
            self.world.kernels.get(id.0 as usize).ok_or_else(|| Error::bug(format!("there is no k{}", id.0)))?;
        ensure!(kernel.buffers.len() == buffers, "k{} takes {} buffers, not {buffers}", id.0, kernel.buffers.len());
        ensure!(self.slots[id.0 as usize] <= self.entry.slots, "k{} reads past the table of sizes", id.0);
        Ok(kernel)
    }

    fn step(&self, step: &Step) -> Result<()> {
        let (entry, program) = (self.entry, &self.world.program);
        let kernel = self.kernel(step.kernel, step.buffers.len())?;
        self.size(step.tasks)?;
        for (place, buffer) in step.buffers.iter().zip(&kernel.buffers) {
            self.size(place.offset)?;
            let room = match place.region {
                Region::Input(n) => entry.all_inputs().nth(n as usize).map(|_| None),
                Region::Output(n) => entry.all_outputs().nth(n as usize).map(|_| None),
                Region::Block(_) => Some(None),
                Region::Arena => Some(Some(entry.arena_bytes)),
                Region::Scratch => Some(Some(entry.scratch_bytes)),
                Region::Weights => Some(Some(Size::Fixed(program.weights.bytes as i64))),
                Region::State => Some(Some(Size::Fixed(program.state.bytes as i64))),
            };
            let room = room.ok_or_else(|| Error::bug(format!("there is no {place}")))?;
            if let (Some(Size::Fixed(room)), Size::Fixed(offset), Some(bytes)) =
                (room, place.offset, kernel.nodes.as_const(buffer.bytes))
            {
                let bytes = bytes.to_int();
                ensure!(i128::from(offset) + bytes <= room.into(), "{bytes} bytes at {place} pass its end at {room}");
            }
        }
        Ok(())
    }
}

impl Kernel {
    pub fn verify(&self) -> Result<()> {
        self.check().map(drop)
    }

    /// Gives the number of sizes that the kernel needs.
    fn check(&self) -> Result<u32> {
        ensure!(self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{:?} is no identifier", self.name);
        self.nodes.iter().try_for_each(|node| definition(&self.nodes, node))?;
        let (valid, bound) = Default::default();
        let mut checker = KernelChecker { kernel: self, valid, scope: Vec::new(), bound, slots: 0 };
        self.buffers.iter().try_for_each(|buffer| checker.typed(buffer.bytes, ValueType::INDEX, "a buffer's size"))?;
        checker.block(&self.body, None)?;
        Ok(checker.slots)
    }
}

fn definition(nodes: &Nodes, node: Node) -> Result<()> {
    let (def, ty) = (&nodes[node], nodes.ty(node));
    ensure!(def.operands().all(|part| part < node), "{def:?} comes before its operands");
    let scalar = ValueType { lanes: 1, ..ty };
    let fits = match def {
        Def::Const(value) => value.ty() == ty.element,
        Def::Bound(_) => true,
        Def::Size(_) | Def::FirstTask | Def::EndTask | Def::RunStart | Def::Thread => ty == ValueType::INDEX,
        Def::Apply(op, operands) => {
            let types: Vec<Type> = operands.iter().map(|&operand| nodes.ty(operand).element).collect();
            op.result(&types) == Some(ty.element) && def.operands().all(|part| nodes.ty(part).lanes == ty.lanes)
        }
        Def::Splat(value) => nodes.ty(*value) == scalar,
        Def::Products(side, operands) => {
            let [a, b, sum] = operands.map(|operand| nodes.ty(operand));
            let are_types = matches!((a.element, ty.element), (Type::I8, Type::I32) | (Type::Bf16, Type::F32));
            let are_whole = ty.lanes.is_multiple_of(side * side) && (a.lanes * side).is_multiple_of(ty.lanes);
            a == b && sum == ty && are_types && are_whole
        }
        Def::Words(value) => {
            let ValueType { element, lanes } = nodes.ty(*value);
            element.is_integer() && ty.element == Type::I32 && element.bits() * lanes == 32 * ty.lanes
        }
        Def::Build(scalars) => {
            scalars.len() == ty.lanes as usize && def.operands().all(|part| nodes.ty(part) == scalar)
        }
        Def::Permute(a, b, picks) => {
            let source = nodes.ty(*a);
            let alike = source == nodes.ty(*b) && source.element == ty.element && picks.len() == ty.lanes as usize;
            alike && picks.iter().flatten().all(|&pick| pick < 2 * source.lanes)
        }
    };
    ensure!(fits && ty.lanes > 0, "{def:?} does not give {ty}");
    Ok(())
}

struct KernelChecker<'a> {
    kernel: &'a Kernel,
    /// Whether each node is in `scope`.
    valid: NodeMap<bool>,
    /// The nodes that are known to use only what is bound here.
    scope: Vec<Node>,
    bound: NodeMap<bool>,
    slots: u32,
}

impl KernelChecker<'_> {
    fn ty(&self, node: Node) -> Result<ValueType> {
        ensure!((node.0 as usize) < self.kernel.nodes.iter().len(), "there is no {node:?}");
        Ok(self.kernel.nodes.ty(node))
    }

    fn value(&mut self, node: Node) -> Result<ValueType> {
        let ty = self.ty(node)?;
        if !self.valid.set(node, true) {
            self.scope.push(node);
            match &self.kernel.nodes[node] {
                Def::Bound(_) => return Err(Error::bug(format!("{node:?} of {ty} is used where it is not bound"))),
                Def::Size(slot) => self.slots = self.slots.max(slot + 1),
                def => def.operands().try_for_each(|part| self.value(part).map(drop))?,
            }
        }
        Ok(ty)
    }

    fn typed(&mut self, node: Node, wanted: ValueType, what: &str) -> Result<()> {
        let ty = self.value(node)?;
        ensure!(ty == wanted, "{what} has type {ty}, not {wanted}");
        Ok(())
    }

    fn bind(&mut self, node: Node) -> Result<()> {
        self.ty(node)?;
        ensure!(matches!(self.kernel.nodes[node], Def::Bound(_)), "a statement binds {:?}", self.kernel.nodes[node]);
        ensure!(!self.bound.set(node, true), "{node:?} is bound twice");
        self.valid.set(node, true);
        self.scope.push(node);
        Ok(())
    }

    fn buffer(&mut self, buffer: BufferId, offset: Node) -> Result<()> {
        let shared = buffer == if self.kernel.launch.is_some() { BufferId::SHARED } else { BufferId::STACK };
        ensure!(shared || (buffer.0 as usize) < self.kernel.buffers.len(), "there is no b{}", buffer.0);
        self.typed(offset, ValueType::INDEX, "an offset")
    }

    fn register(&mut self, register: RegisterId, value: Node) -> Result<()> {
        let ty = self.kernel.registers.get(register.0 as usize);
        self.typed(value, *ty.ok_or_else(|| Error::bug(format!("there is no r{}", register.0)))?, "a register's value")
    }

    fn block(&mut self, block: &[Stmt], counter: Option<Node>) -> Result<()> {
        let outer = self.scope.len();
        if let Some(counter) = counter {
            self.bind(counter)?;
            self.typed(counter, ValueType::INDEX, "a counter")?;
        }
        block.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.scope.drain(outer..).for_each(|node| _ = self.valid.set(node, false));
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        let truth = |lanes| ValueType { element: Type::Bool, lanes };
        match *stmt {
            Stmt::Load { result, buffer, offset, mask } => {
                let lanes = self.ty(result)?.lanes;
                self.buffer(buffer, offset)?;
                mask.map_or(Ok(()), |mask| self.typed(mask, truth(lanes), "a mask"))?;
                self.bind(result)
            }
            Stmt::Store { buffer, offset, value } => self.value(value).and_then(|_| self.buffer(buffer, offset)),
            Stmt::Prefetch { buffer, bytes, .. } => self.buffer(buffer, bytes),
            Stmt::Get { result, register } => self.bind(result).and_then(|()| self.register(register, result)),
            Stmt::Set { register, value } => self.register(register, value),
            Stmt::Let(value) => self.value(value).map(drop),
            Stmt::For { counter, start, end, unroll, ref body } => {
                ensure!(unroll > 0, "a loop asks for no copies of its body");
                [start, end].into_iter().try_for_each(|limit| self.typed(limit, ValueType::INDEX, "a loop's limit"))?;
                self.block(body, Some(counter))
            }
            Stmt::If { condition, .. } => {
                self.typed(condition, truth(1), "a condition")?;
                stmt.blocks().try_for_each(|block| self.block(block, None))
            }
            Stmt::Fault => Ok(()),
            Stmt::Matrix { shape, operation, ref operands } => {
                let fits = shape.rows.max(shape.columns) <= 2 * MATRIX_SIDE && shape.words <= MATRIX_SIDE;
                ensure!(fits && self.kernel.launch.is_none(), "there is no matrix unit of {shape:?}");
                let Matrix::Multiply(_, [data, weights]) = operation else { return Ok(()) };
                ensure!(operands.len() == 3 + shape.blocks()[1] as usize, "{shape:?} takes other operands");
                operands
                    .iter()
                    .zip([data, data].into_iter().chain([weights; 3]))
                    .try_for_each(|(&at, it)| self.buffer(it, at))
            }
            _ if self.kernel.launch.is_none() => Err(Error::bug("a CPU has no blocks")),
            Stmt::Commit | Stmt::Barrier(_) => Ok(()),
            Stmt::Copy { into, ty, buffer, offset, mask, .. } => {
                let fits = matches!(ty.element.bytes() * ty.lanes as usize, 4 | 8 | 16) && buffer != BufferId::SHARED;
                ensure!(fits, "{ty} cannot be copied from {buffer}");
                self.buffer(buffer, offset).and_then(|()| self.buffer(BufferId::SHARED, into))?;
                mask.map_or(Ok(()), |mask| self.typed(mask, truth(1), "a mask"))
            }
            Stmt::Warp { result, operation, ref operands } => {
                let (ty, words) = (self.ty(result)?, |lanes| ValueType { element: Type::I32, lanes });
                let (fits, wanted) = match operation {
                    Warp::Exchange(_) => (ty.lanes == 1, vec![ty]),
                    Warp::PowerOfTwo => (ty == ValueType { element: Type::F32, lanes: 1 }, vec![ty]),
                    Warp::Fragments => (ty == words(2) || ty == words(4), vec![ValueType::INDEX]),
                    Warp::Multiply(_) => (ty.lanes == 4, vec![words(4), words(2), ty]),
                };
                ensure!(fits && operands.len() == wanted.len(), "{operation:?} does not give {ty}");
                operands.iter().zip(wanted).try_for_each(|(&operand, ty)| self.typed(operand, ty, "an operand"))?;
                self.bind(result)
            }
        }
    }
}
