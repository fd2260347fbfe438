//! The limits on a model, and the budget that keeps a small file from taking much time or memory to import.

use std::cell::Cell;
use std::rc::Rc;

use coco::{Error, Index, Result};

/// The most nodes, with those of a function or subgraph counted wherever it is called.
const NODE_LIMIT: usize = 1 << 18;
/// How deep subgraphs and functions may lie below the main graph. They are translated by recursion.
const DEPTH_LIMIT: usize = 32;
/// The most axes that a tensor may have.
const RANK_LIMIT: usize = 32;
/// No machine addresses this many bytes, and offsets below it cannot overflow.
pub(crate) const SIZE_LIMIT: i64 = 1 << 48;
/// The most atoms in an extent. It keeps proofs about extents quick.
pub(crate) const FORMULA_LIMIT: usize = 400;
/// The most terms in the product of a shape's extents, which each further sum among them multiplies.
const TERM_LIMIT: usize = 1 << 10;
/// The most rows of an empty tensor. It takes no memory, but a loop over it visits each.
const EMPTY_LIMIT: i64 = 1 << 24;
/// The bytes that an import may build.
const BUDGET: usize = 1 << 30;
/// How many bytes of constants each byte of the files pays for: weights of 2 bits become bytes, once for each entry.
const EXPANSION: usize = 16;

pub fn check_nodes(count: usize) -> Result<()> {
    let fault = || format!("it has more than {NODE_LIMIT} nodes, with functions and subgraphs counted at each call");
    if count <= NODE_LIMIT { Ok(()) } else { Err(Error::unsupported(fault())) }
}

pub fn check_depth(depth: usize) -> Result<()> {
    let fault = || format!("its subgraphs and functions nest more than {DEPTH_LIMIT} deep");
    if depth <= DEPTH_LIMIT { Ok(()) } else { Err(Error::unsupported(fault())) }
}

pub fn check_rank(rank: usize) -> Result<()> {
    let fault = || format!("a tensor has {rank} axes; the limit is {RANK_LIMIT}");
    if rank <= RANK_LIMIT { Ok(()) } else { Err(Error::unsupported(fault())) }
}

/// Succeeds if arithmetic on these extents is quick, their product included, and they are not vast though empty.
pub(crate) fn check_extents(shape: &[Index]) -> Result<()> {
    check_rank(shape.len())?;
    let terms = |extent: &Index| (extent.terms().len() + usize::from(extent.constant() != 0)).max(1);
    let terms = shape.iter().map(terms).fold(1, usize::saturating_mul);
    if terms > TERM_LIMIT || shape.iter().any(|extent| extent.size() > FORMULA_LIMIT) {
        return Err(Error::unsupported("a shape depends too intricately on open dimensions; fix them with --shape"));
    }
    let rows = shape.iter().position(|extent| extent.is(0)).and_then(|axis| Index::product(&shape[..axis]).fixed());
    if rows.is_some_and(|rows| rows > EMPTY_LIMIT) {
        return Err(Error::unsupported(format!("a tensor of shape {shape:?} has more than {EMPTY_LIMIT} empty rows")));
    }
    Ok(())
}

/// About the bytes that the indices take in memory.
pub fn footprint<'a>(indices: impl IntoIterator<Item = &'a Index>) -> usize {
    indices.into_iter().map(|index| size_of::<Index>() + 80 * index.size()).sum()
}

/// Counts about the bytes that an import builds. What is dropped and built again counts again, so this bounds the
/// time too. Clones share one account.
#[derive(Clone, Default)]
pub struct Budget(Rc<Account>);

#[derive(Default)]
struct Account {
    /// The size of the model's files.
    stored: Cell<usize>,
    spent: Cell<Spent>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Spent {
    structure: usize,
    /// Those that are not views of a file.
    constants: usize,
}

impl Budget {
    pub fn for_file(file: &[u8]) -> Budget {
        let budget = Budget::default();
        budget.add_file(file);
        budget
    }

    pub fn add_file(&self, file: &[u8]) {
        self.0.stored.update(|stored| stored.saturating_add(file.len()));
    }

    /// Counts what is built. The next call that can fail says if it was too much.
    pub(crate) fn charge(&self, bytes: usize) {
        self.0.spent.update(|spent| Spent { structure: spent.structure.saturating_add(bytes), ..spent });
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.charge(bytes);
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        if self.covers(self.spent()) {
            return Ok(());
        }
        let counted = "with functions, subgraphs and unrolled steps counted each time that they are translated";
        Err(Error::unsupported(format!("importing it takes more than the limit of {} MiB, {counted}", BUDGET >> 20)))
    }

    /// Counts the data of a constant before it is made, unless there is no room for it.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.check()?;
        let spent = Spent { constants: self.spent().constants.saturating_add(bytes), ..self.spent() };
        if !self.covers(spent) {
            let limit = format!("{} MiB and {EXPANSION} times the size of the model's files", BUDGET >> 20);
            return Err(Error::unsupported(format!("making {bytes} bytes of data takes the import past {limit}")));
        }
        self.0.spent.set(spent);
        Ok(())
    }

    fn covers(&self, Spent { structure, constants }: Spent) -> bool {
        structure.saturating_add(constants.saturating_sub(self.0.stored.get().saturating_mul(EXPANSION))) <= BUDGET
    }

    pub(crate) fn spent(&self) -> Spent {
        self.0.spent.get()
    }

    pub(crate) fn rewind(&self, spent: Spent) {
        self.0.spent.set(spent);
    }
}
