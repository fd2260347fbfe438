//! A model's file with its imported form, which tells the tolerances that suit it and the inputs that are valid.

use std::path::{Path, PathBuf};

use coco::expr::{Form, Lookup};
use coco::{Bag, BagId, Error, Expr, Function, Module, Op, Result, Role, Work};
use modelc_compiler::stages::picture::Frame;
use modelc_compiler::stages::{self, Format, Imported};
use modelc_compiler::{Artifact, Options};
use modelc_runtime::{Entry, Session};

use crate::Variants;

pub struct Model {
    pub(crate) path: PathBuf,
    pub(crate) options: Options,
    pub(crate) format: Format,
    external_data: Vec<PathBuf>,
    /// Before any pass.
    pub(crate) module: Module,
    /// As the pipeline gets it, which differs where the options narrow it.
    pub(crate) narrowed: Module,
    pub(crate) frames: Vec<Frame>,
    /// The variants of the library that the model is compared with.
    pub(crate) variants: Variants,
}

impl Model {
    /// The seed that a session must have, for its random operators to draw what the references are given.
    pub const SEED: u64 = 1;

    /// `artifact` is what the options have made of it, if it is at hand.
    pub fn open(path: &Path, options: &Options, artifact: Option<&Artifact>) -> Result<Self> {
        let imported = stages::import(path, options)?;
        let mut narrowed = stages::narrow(&imported, options, artifact)?;
        let Imported { mut module, format, external_data, frames, .. } = imported;
        let functions = module.functions.iter_mut().chain(&mut narrowed.functions);
        for bag in functions.flat_map(|it| &mut it.bags).filter(|bag| bag.key == Some(Bag::SEED_KEY)) {
            bag.role = Role::State(Self::SEED.to_le_bytes().to_vec().into());
        }
        let variants = Variants { specs: vec![module.spec.clone()], running: 0 };
        Ok(Self {
            path: path.into(),
            options: options.clone(),
            format,
            external_data,
            module,
            narrowed,
            frames,
            variants,
        })
    }

    /// Takes the targets of the session's library in place of the options'.
    pub fn use_targets_of(&mut self, session: &Session) -> Result<()> {
        if let Some(variants) = Variants::of(session)? {
            self.narrowed.spec = variants.running().clone();
            (self.module.spec, self.variants) = (variants.running().clone(), variants);
        }
        Ok(())
    }

    /// Its own file, and those of its external data.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.path].into_iter().chain(&self.external_data).map(PathBuf::as_path)
    }

    /// One for each entry.
    pub(crate) fn functions(&self) -> &[Function] {
        &self.module.functions
    }

    /// Succeeds if a library has as many entries as the model, with ports of the model's types and ranks.
    pub fn check_ports(&self, entries: &[Entry]) -> Result<()> {
        if entries.len() != self.functions().len() {
            let (ours, theirs) = (self.functions().len(), entries.len());
            return Err(Error::usage(format!("the library's entries number {theirs}, but the model's {ours}")));
        }
        for (function, entry) in self.functions().iter().zip(entries) {
            for (noun, ours, theirs) in
                [("inputs", &function.inputs, &entry.inputs), ("outputs", &function.outputs, &entry.outputs)]
            {
                let describe = |ty: &dyn std::fmt::Display, rank| format!("{ty} of rank {rank}");
                let ours: Vec<_> =
                    ours.iter().map(|port| describe(&function[port.bag].ty, function[port.bag].shape.len())).collect();
                let theirs: Vec<_> = theirs.iter().map(|port| describe(&port.dtype, port.dims.len())).collect();
                if ours != theirs {
                    let (ours, theirs) = (ours.join(", "), theirs.join(", "));
                    let fault = format!("the library's {noun} are {theirs}, but the model's are {ours}");
                    return Err(Error::usage(format!("in entry `{}`, {fault}", entry.name)));
                }
            }
        }
        Ok(())
    }

    pub fn has_state(&self) -> bool {
        self.functions().iter().flat_map(|function| &function.bags).any(|bag| matches!(bag.role, Role::State(_)))
    }

    /// For each input that serves as an index with its value unchanged, the size of the least table that it indexes.
    pub fn table_sizes(&self, entry: usize) -> Vec<Option<u64>> {
        let function = &self.functions()[entry];
        let mut sizes: Vec<Option<u64>> = vec![None; function.bags.len()];
        let ranges = function.ranges();
        // From the end, so that a bag's size is whole before it passes to the bags that it is made of.
        for instr in function.body.iter().rev() {
            let mut found: Vec<(BagId, u64)> = Vec::new();
            if matches!(instr.work, Work::Copy { .. } | Work::Shuffle(_)) {
                let (from, into) = (instr.reads(function)[0], instr.writes(function)[0]);
                found.extend(sizes[into.0].map(|size| (from, size)));
            }
            for eval in instr.evals() {
                let lookups = eval.loads().into_iter().flat_map(|load| &load.lookups).chain(&eval.lookups);
                let tables = lookups.map(|Lookup { value, extent }| (value, ranges.bounds(extent).0.max(1) as u64));
                let stored = sizes[function[eval.store.object].bag.0].map(|size| (&eval.value, size));
                for (value, size) in tables.chain(stored) {
                    found.extend(unchanged(function, value).into_iter().map(|bag| (bag, size)));
                }
            }
            for (bag, size) in found {
                sizes[bag.0] = Some(sizes[bag.0].map_or(size, |other| other.min(size)));
            }
        }
        function.inputs.iter().map(|port| sizes[port.bag.0]).collect()
    }
}

/// The bags whose elements the expression may give as they are, but for their type.
fn unchanged(function: &Function, expr: &Expr) -> Vec<BagId> {
    match expr.form() {
        Form::Load(load) => vec![function[load.access.object].bag],
        Form::Apply(Op::Cast(_) | Op::Min | Op::Max, operands) => {
            operands.iter().flat_map(|operand| unchanged(function, operand)).collect()
        }
        Form::Apply(Op::Select, operands) => {
            operands[1..].iter().flat_map(|operand| unchanged(function, operand)).collect()
        }
        _ => Vec::new(),
    }
}
