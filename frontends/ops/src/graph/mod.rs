//! Builds one coco function. Every operator is made of [`Graph::compute`], [`Graph::reduce`] and [`Graph::assemble`].

mod assemble;
mod compute;
pub(crate) mod constraints;
mod dimensions;
pub(crate) mod expr;
pub(crate) mod fixed_inputs;
mod folding;
mod named_dims;
mod ports;
mod precision;
pub(crate) mod quantisation;
mod storage;
pub(crate) mod subscript;
pub(crate) mod symbolic;
mod tensor;
mod trace;
mod variable;
mod zero_flags;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use coco::index::map;
use coco::{BagId, Eval, Expr, Function, Index, Instr, ObjectId, Op, Quantisation, Ranges, Result, Role, Type, Work};

pub(crate) use self::assemble::Part;
use self::constraints::Assumptions;
pub use self::folding::fixed;
use self::named_dims::DryRun;
use self::quantisation::Provenance;
pub use self::quantisation::{Granularity, Numerics};
use self::symbolic::Element;
pub use self::tensor::{Tensor, extents};
pub(crate) use self::tensor::{axes_of, axis_of};
use self::trace::{Preferences, RankGuesses};
pub use self::variable::Variable;
use crate::limits::{Budget, footprint};

/// The elements of a small result, each if it is known during import.
type Folded = Option<Vec<Option<Element>>>;

/// About the bytes that one part of an expression takes in memory, without its indices.
const PART_BYTES: usize = 192;
/// The most formulas that one tensor may hold.
const CHOICE_LIMIT: usize = 1024;

#[derive(Clone, Default)]
pub struct Graph {
    pub numerics: Numerics,
    pub budget: Budget,
    pub(crate) function: Function,
    /// Narrower than the function's own, where requirements so far show that they can be.
    pub(crate) ranges: Ranges,
    pub(crate) assumed: Assumptions,
    pub(crate) guesses: RankGuesses,
    pub(crate) preferences: Preferences,
    pub(crate) dry_run: Option<DryRun>,
    /// In the order of their positions.
    pub(crate) fixed: Vec<fixed_inputs::FixedInput>,
    /// The node that is being translated, as `Operator name`.
    pub(crate) node: String,
    /// Those elements of small tensors that follow from the dimensions alone.
    pub(crate) symbolic: BTreeMap<BagId, Vec<Option<Element>>>,
    /// The Evals that compute wholly symbolic tensors. Each is emitted only when something reads its tensor at run
    /// time.
    deferred: BTreeMap<BagId, Instr>,
    /// How float tensors are made from integers.
    pub(crate) provenance: BTreeMap<ObjectId, Provenance>,
    /// What the integers of quantised tensors stand for.
    quantisations: BTreeMap<ObjectId, Quantisation>,
    /// The count of each random stream's draws, by its name, and under `None` the seed.
    pub(crate) random: BTreeMap<Option<String>, Variable>,
    /// The results of the model's own casts, which are always rounded.
    pub(crate) casts: BTreeSet<BagId>,
    /// The tensor that [`Graph::indices`] last failed on because it depends on data.
    pub(crate) data_dependent: RefCell<Option<Tensor>>,
}

impl Graph {
    /// The function has its name and open dimensions, and nothing else yet.
    pub(crate) fn new(function: Function, numerics: Numerics, budget: Budget) -> Graph {
        Graph { numerics, budget, ranges: function.ranges(), function, ..Graph::default() }
    }

    /// Translates one node. Its instructions, constraints and errors all carry its name.
    ///
    /// If it fails because an operand that it reads with [`Graph::indices`] depends on data, that operand's elements
    /// become dimensions and the node is translated again. So every operator can take its sizes and positions at run
    /// time.
    pub fn node<T>(&mut self, operator: &str, name: &str, mut build: impl FnMut(&mut Graph) -> Result<T>) -> Result<T> {
        let node = format!("{operator} {name}");
        self.budget.spend(PART_BYTES + node.len())?;
        let outer = std::mem::replace(&mut self.node, node.clone());
        let result = loop {
            let (operands, result) = (self.function.objects.len(), build(self));
            match (result, self.data_dependent.take().filter(|tensor| tensor.object.0 < operands)) {
                (Err(_), Some(tensor)) => match self.define_elements(&tensor) {
                    Ok(()) => continue,
                    Err(error) => break Err(error),
                },
                (result, _) => break result,
            }
        };
        self.node = outer;
        result.map_err(|error| error.within(node))
    }

    /// A tensor for a result, of which these elements are known if it is small, and whether it is yet to be written.
    fn result(&mut self, ty: Type, shape: Vec<Index>, elements: Folded) -> Result<(Tensor, bool)> {
        if let Some(all) = elements.iter().find_map(|elements| elements.iter().cloned().collect()) {
            return Ok((self.known(ty, &shape, all)?, false));
        }
        let result = self.add(ty, shape, Role::Temporary);
        let some = elements.filter(|elements| elements.iter().any(Option::is_some));
        self.symbolic.extend(some.map(|elements| (self.function[result.object].bag, elements)));
        Ok((result, true))
    }

    /// A tensor of a fixed shape, with these elements.
    pub(crate) fn known(&mut self, ty: Type, shape: &[Index], elements: Vec<Element>) -> Result<Tensor> {
        if let Some(values) = elements.iter().map(Element::number).collect::<Option<Vec<_>>>() {
            return self.list(ty, &shape.iter().map(Index::constant).collect::<Vec<_>>(), values);
        }
        // Each element makes the expression one deeper, and expressions are walked by recursion.
        unsupported_if!(elements.len() > CHOICE_LIMIT, "more than {CHOICE_LIMIT} extents change at once");
        let result = self.allocate(ty, shape, Role::Temporary)?;
        let number = Expr::index(map::flatten(&map::identity(shape.len()), shape));
        let value = elements.iter().enumerate().skip(1).fold(elements[0].expr(), |earlier, (n, element)| {
            let here = Expr::apply(Op::Eq, [number.clone(), Expr::constant(n as i64)]);
            Expr::apply(Op::Select, [here, element.expr(), earlier])
        });
        let work = Work::Eval(Eval::new(&self.function, result.object, value));
        let bag = self.function[result.object].bag;
        self.deferred.insert(bag, self.instr(work));
        self.symbolic.insert(bag, elements.into_iter().map(Some).collect());
        Ok(result)
    }

    /// Emits all the deferred Evals.
    pub(crate) fn flush(&mut self) {
        self.function.body.extend(std::mem::take(&mut self.deferred).into_values());
    }

    /// The work as an instruction of the present node.
    fn instr(&self, work: Work) -> Instr {
        let instr = Instr { work, nodes: vec![self.node.clone()] };
        // Each proof about the instruction tries every known equality. That is quick, but adds up.
        self.budget.charge(4 * self.assumed.equals.len());
        self.budget.charge(size_of::<Instr>() + self.node.len());
        for eval in instr.evals() {
            let parts = Expr::parts_of(eval.exprs()).into_iter().map(|part| PART_BYTES + footprint(part.own_indices()));
            self.budget.charge(parts.sum::<usize>() + footprint(eval.extents.iter().chain(&eval.store.indices)));
        }
        instr
    }

    pub(crate) fn emit(&mut self, work: Work) {
        let instr = self.instr(work);
        for bag in instr.reads(&self.function) {
            self.function.body.extend(self.deferred.remove(&bag));
        }
        instr.writes(&self.function).iter().for_each(|bag| drop(self.assumed.held.remove(bag)));
        self.function.body.push(instr);
    }
}
