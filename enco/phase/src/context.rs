//! What a running phase may ask for: its settings, the spec, analyses and counters.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use coco::Result;
use coco::spec::Spec;

use crate::parameter::{Parameters, Setting};
use crate::{Statistics, Unit};

/// Information about a unit, computed on demand and cached until the unit changes.
pub trait Analysis: Sized + Send + Sync + 'static {
    type Unit: Unit;

    fn compute(unit: &Self::Unit, cx: &mut Context) -> Result<Self>;
}

/// The analyses of one unit, and of those nested in it.
#[derive(Default)]
pub(crate) struct Cache {
    /// The key has the analysed unit's address because a phase may also analyse the units inside its own.
    pub analyses: HashMap<(TypeId, usize), Arc<dyn Any + Send + Sync>>,
    pub nested: Vec<Cache>,
}

pub struct Context<'a> {
    pub(crate) phase: &'a str,
    pub(crate) spec: &'a Spec,
    pub(crate) options: (&'a Parameters, &'a [Setting]),
    pub(crate) arguments: (&'a Parameters, &'a [Setting]),
    pub(crate) cache: &'a mut Cache,
    pub(crate) statistics: &'a mut Statistics,
}

impl<'a> Context<'a> {
    /// The spec combined from the outermost scope down to this unit.
    pub fn spec(&self) -> &'a Spec {
        self.spec
    }

    /// The value of one of this phase's declared options.
    pub fn option<T: FromStr>(&self, name: &str) -> Result<T> {
        self.options.0.read(self.options.1, name)
    }

    /// The value of one of the plugin's declared `-X` arguments.
    pub fn argument<T: FromStr>(&self, name: &str) -> Result<T> {
        self.arguments.0.read(self.arguments.1, name)
    }

    /// Adds to a counter. Adding zero makes it appear; a negative amount counts as zero.
    pub fn count(&mut self, name: &str, amount: impl TryInto<u64>) {
        self.statistics.count(self.phase, name, amount.try_into().unwrap_or(0));
    }

    /// The analysis of the unit as it was when this phase began.
    pub fn analysis<A: Analysis>(&mut self, unit: &A::Unit) -> Result<Arc<A>> {
        let key = (TypeId::of::<A>(), std::ptr::from_ref(unit).addr());
        if let Some(known) = self.cache.analyses.get(&key).and_then(|any| any.clone().downcast().ok()) {
            return Ok(known);
        }
        let analysis = Arc::new(A::compute(unit, self)?);
        self.cache.analyses.insert(key, analysis.clone());
        Ok(analysis)
    }
}
