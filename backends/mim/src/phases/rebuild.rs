//! The driver of the rewriting phases: it copies a kernel's body bottom-up through a [`Rewriter`], folding constants.
//!
//! It adds to the kernel's own table of nodes, so a value that does not change costs no hashing. Afterwards no `If` or
//! mask is constant, no loop has a constant count below two, and no statement is dead.

use coco::{Op, Scalar};

use super::dead_code::eliminate_dead_code;
use crate::walk::NodeMap;
use crate::{Def, Kernel, Node, Nodes, Stmt};

/// A loop whose limits are rebuilt, and whose counter and body are not yet.
#[derive(Clone, Copy)]
pub(super) struct Loop<'a> {
    pub counter: Node,
    pub start: Node,
    pub end: Node,
    pub unroll: u32,
    pub body: &'a [Stmt],
}

/// A phase's hooks. Each default changes nothing.
pub(super) trait Rewriter: Sized {
    /// What replaces a value whose operands are rebuilt.
    fn value(&mut self, _nodes: &mut Nodes, node: Node) -> Node {
        node
    }

    /// Adds what replaces a loop.
    fn for_loop(rebuild: &mut Rebuild<Self>, old: Loop, out: &mut Vec<Stmt>) {
        rebuild.keep_loop(old, out);
    }

    /// Adds what replaces a rebuilt statement that has no blocks.
    fn stmt(&mut self, _nodes: &mut Nodes, stmt: Stmt, out: &mut Vec<Stmt>) {
        out.push(stmt);
    }
}

/// Returns whether the kernel changed.
pub(super) fn rebuild(kernel: &mut Kernel, rewriter: impl Rewriter) -> bool {
    let nodes = &mut kernel.nodes;
    let mut rebuild = Rebuild { nodes, rewriter, memo: NodeMap::default(), scope: Vec::new(), copying: false };
    let mut body = Vec::new();
    rebuild.inline(&kernel.body, None, &mut body);
    eliminate_dead_code(&kernel.nodes, &mut body);
    std::mem::replace(&mut kernel.body, body) != kernel.body
}

pub(super) struct Rebuild<'a, R> {
    pub nodes: &'a mut Nodes,
    pub rewriter: R,
    memo: NodeMap<Option<Node>>,
    /// The keys of `memo` as a stack, so that leaving a block forgets those that it added.
    scope: Vec<Node>,
    /// Whether the statements at hand are rebuilt more than once, so that each copy binds values of its own.
    copying: bool,
}

impl<R: Rewriter> Rebuild<'_, R> {
    /// Runs `build`, which may rebuild one block several times.
    pub fn copies(&mut self, build: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.copying, true);
        build(self);
        self.copying = outer;
    }

    /// Adds the block's statements to `out`. `binding` has a counter and what replaces it.
    pub fn inline(&mut self, block: &[Stmt], binding: Option<(Node, Node)>, out: &mut Vec<Stmt>) {
        let outer = self.scope.len();
        if let Some((counter, value)) = binding {
            self.remember(counter, value);
        }
        block.iter().for_each(|stmt| self.stmt(stmt, out));
        self.scope.drain(outer..).for_each(|node| _ = self.memo.set(node, None));
    }

    /// The number of trips, if it is a constant.
    pub fn trips(&mut self, old: Loop) -> Option<i64> {
        let trips = self.nodes.apply(Op::Sub, &[old.end, old.start]);
        self.nodes.as_const(trips).map(|trips| trips.to_int().max(0) as i64)
    }

    pub fn keep_loop(&mut self, old: Loop, out: &mut Vec<Stmt>) {
        match self.trips(old) {
            Some(0) => {}
            Some(1) => self.inline(old.body, Some((old.counter, old.start)), out),
            _ => {
                let counter = self.rebound(old.counter);
                let body = self.block(old.body, Some((old.counter, counter)));
                out.push(Stmt::For { counter, start: old.start, end: old.end, unroll: old.unroll, body });
            }
        }
    }

    fn block(&mut self, block: &[Stmt], binding: Option<(Node, Node)>) -> Vec<Stmt> {
        let mut out = Vec::with_capacity(block.len());
        self.inline(block, binding, &mut out);
        out
    }

    fn rebound(&mut self, node: Node) -> Node {
        if self.copying { self.nodes.bound(self.nodes.ty(node)) } else { node }
    }

    fn remember(&mut self, old: Node, new: Node) {
        self.memo.set(old, Some(new));
        self.scope.push(old);
    }

    fn value(&mut self, old: Node) -> Node {
        if let Some(new) = self.memo.get(old) {
            return new;
        }
        let (mut same, mut n) = (true, 0);
        while let Some(operand) = { self.nodes[old].operands().nth(n) } {
            same &= self.value(operand) == operand;
            n += 1;
        }
        let rebuilt = if same { old } else { self.with_new_operands(old) };
        let new = self.rewriter.value(self.nodes, rebuilt);
        self.remember(old, new);
        new
    }

    fn with_new_operands(&mut self, old: Node) -> Node {
        match self.nodes[old].map_operands(|operand| self.memo.get(operand).expect("the operands are rebuilt first")) {
            Def::Apply(op, operands) => self.nodes.apply(op, &operands),
            Def::Splat(value) => self.nodes.splat(value, self.nodes.ty(old).lanes),
            Def::Words(value) => self.nodes.words(value),
            Def::Build(scalars) => self.nodes.build(scalars),
            Def::Products(side, operands) => self.nodes.products(side, operands),
            Def::Permute(a, b, picks) => self.nodes.permute(a, b, picks),
            _ => old,
        }
    }

    fn truth(&self, node: Node) -> Option<bool> {
        self.nodes.as_const(node).map(|value| value.bits() != 0)
    }

    fn stmt(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>) {
        match *stmt {
            Stmt::For { counter, start, end, unroll, ref body } => {
                let (start, end) = (self.value(start), self.value(end));
                R::for_loop(self, Loop { counter, start, end, unroll, body }, out);
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                let condition = self.value(condition);
                match self.truth(condition) {
                    Some(truth) => self.inline(if truth { then } else { otherwise }, None, out),
                    None => out.push(Stmt::If {
                        condition,
                        then: self.block(then, None),
                        otherwise: self.block(otherwise, None),
                    }),
                }
            }
            _ => self.simple(stmt.clone(), out),
        }
    }

    fn simple(&mut self, mut stmt: Stmt, out: &mut Vec<Stmt>) {
        stmt.values_mut().for_each(|value| *value = self.value(*value));
        if let Stmt::Load { result, ref mut mask, .. } = stmt {
            match mask.and_then(|mask| self.truth(mask)) {
                Some(true) => *mask = None,
                Some(false) => {
                    let ty = self.nodes.ty(result);
                    let zero = self.nodes.constant(Scalar::zero(ty.element), ty.lanes);
                    return self.remember(result, zero);
                }
                None => {}
            }
        }
        if let Some(bound) = stmt.bound_mut() {
            let new = self.rebound(*bound);
            self.remember(std::mem::replace(bound, new), new);
        }
        self.rewriter.stmt(self.nodes, stmt, out);
    }
}
