//! Remembers answers about indices in the dimensions alone. Every address and guard of a layer holds the same few open
//! extents, which nest deeper with each stride, and a proof about one is a search.

use std::cell::RefCell;
use std::hash::Hash;
use std::thread::LocalKey;

use rustc_hash::FxHashMap;

use super::{Atom, Index, Ranges, Var};

/// Together these bound a thread's memory. A table that is full starts afresh.
const MOST_ANSWERS: usize = 4096;
const MOST_VARIABLES: usize = 64;

/// A key is all that its answer depends on: the question, the index, and the bounds of each dimension in that.
pub(super) type Memo<Question, Answer> = RefCell<FxHashMap<(Question, Index, Vec<(i64, i64)>), Answer>>;

impl Ranges {
    /// What `answer` gives, which must follow from the question, the index and the ranges of its variables.
    pub(super) fn memoised<Question: Eq + Hash, Answer: Clone>(
        &self,
        memo: &'static LocalKey<Memo<Question, Answer>>,
        question: Question,
        index: &Index,
        answer: impl FnOnce() -> Answer,
    ) -> Answer {
        let mut bounds = Vec::new();
        let is_unsuited = index.any_var(&mut |var| {
            let Var::Dim(_) = var else { return true };
            bounds.push(self.atom_bounds(&Atom::Var(var)));
            bounds.len() > MOST_VARIABLES
        });
        if is_unsuited {
            return answer();
        }
        let key = (question, index.clone(), bounds);
        memo.with_borrow(|known| known.get(&key).cloned()).unwrap_or_else(|| {
            let answer = answer();
            memo.with_borrow_mut(|known| {
                if known.len() == MOST_ANSWERS {
                    known.clear();
                }
                known.insert(key, answer.clone())
            });
            answer
        })
    }
}
