//! A plain interpreter of kernels. An access out of bounds panics.

use coco::Scalar;
use rustc_hash::FxHashMap;

use crate::{Def, Kernel, Node, Stmt};

type Lanes = Vec<Scalar>;

/// What a call leaves behind.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub buffers: Vec<Vec<u8>>,
    pub fault: bool,
}

pub fn interpret(kernel: &Kernel, buffers: Vec<Vec<u8>>, sizes: &[i64], tasks: [i64; 2]) -> Outcome {
    let registers = kernel.registers.iter().map(|ty| vec![Scalar::zero(ty.element); ty.lanes as usize]).collect();
    let outcome = Outcome { buffers, fault: false };
    let mut machine = Machine { kernel, sizes, tasks, registers, bound: FxHashMap::default(), outcome };
    machine.block(&kernel.body);
    machine.outcome
}

struct Machine<'a> {
    kernel: &'a Kernel,
    sizes: &'a [i64],
    tasks: [i64; 2],
    registers: Vec<Lanes>,
    bound: FxHashMap<Node, Lanes>,
    outcome: Outcome,
}

impl Machine<'_> {
    fn value(&self, node: Node) -> Lanes {
        self.memoised(node, &mut FxHashMap::default())
    }

    fn memoised(&self, node: Node, memo: &mut FxHashMap<Node, Lanes>) -> Lanes {
        if let Some(known) = memo.get(&node) {
            return known.clone();
        }
        let (def, ty) = (&self.kernel.nodes[node], self.kernel.nodes.ty(node));
        let parts: Vec<Lanes> = def.operands().map(|part| self.memoised(part, memo)).collect();
        let lane = |lane: usize| match def {
            Def::Const(value) => *value,
            Def::Bound(_) => self.bound[&node][lane],
            Def::Size(slot) => self.sizes[*slot as usize].into(),
            Def::FirstTask | Def::RunStart => self.tasks[0].into(),
            Def::EndTask => self.tasks[1].into(),
            Def::Thread => unreachable!("the kernel is a CPU's"),
            Def::Products(..) => unreachable!("only a backend writes it"),
            Def::Apply(op, _) => op.apply(&parts.iter().map(|part| part[lane]).collect::<Lanes>()),
            Def::Splat(_) => parts[0][0],
            Def::Words(_) => {
                let word = parts[0].chunks(parts[0].len() / ty.lanes as usize).nth(lane).unwrap();
                Scalar::from_bits(ty.element, word.iter().rfold(0, |bits, each| bits << each.ty().bits() | each.bits()))
            }
            Def::Build(_) => parts[lane][0],
            Def::Permute(.., picks) => parts.concat()[picks[lane].unwrap_or(0) as usize],
        };
        memo.entry(node).or_insert((0..ty.lanes as usize).map(lane).collect()).clone()
    }

    fn int(&self, node: Node) -> i64 {
        self.value(node)[0].to_int() as i64
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Load { result, buffer, offset, mask } => {
                let (ty, offset, mask) =
                    (self.kernel.nodes.ty(result), self.int(offset), mask.map(|mask| self.value(mask)));
                let lane = |lane: usize| match &mask {
                    Some(mask) if mask[lane].bits() == 0 => Scalar::zero(ty.element),
                    _ => Scalar::read(
                        ty.element,
                        &self.outcome.buffers[buffer.0 as usize]
                            [(offset + lane as i64) as usize * ty.element.bytes()..],
                    ),
                };
                self.bound.insert(result, (0..ty.lanes as usize).map(lane).collect());
            }
            Stmt::Store { buffer, offset, value } => {
                for (value, at) in self.value(value).into_iter().zip(self.int(offset) as usize..) {
                    value.write(&mut self.outcome.buffers[buffer.0 as usize][at * value.ty().bytes()..]);
                }
            }
            Stmt::Get { result, register } => {
                _ = self.bound.insert(result, self.registers[register.0 as usize].clone())
            }
            Stmt::Set { register, value } => self.registers[register.0 as usize] = self.value(value),
            Stmt::Prefetch { .. } | Stmt::Let(_) => {}
            Stmt::For { counter, start, end, ref body, .. } => {
                for value in self.int(start)..self.int(end) {
                    self.bound.insert(counter, vec![value.into()]);
                    self.block(body);
                }
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                self.block(if self.int(condition) != 0 { then } else { otherwise })
            }
            Stmt::Fault => self.outcome.fault = true,
            Stmt::Matrix { .. } => unreachable!("only a backend writes it"),
            Stmt::Copy { .. } | Stmt::Commit | Stmt::Barrier(_) | Stmt::Warp { .. } => {
                unreachable!("the kernel is a CPU's")
            }
        }
    }
}
