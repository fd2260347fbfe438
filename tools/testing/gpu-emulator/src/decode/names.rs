//! Resolves a kernel's names: registers and immediates to rows, variables to addresses, labels to operations.

use rustc_hash::FxHashMap;

use super::Decoded;
use crate::memory::SHARED_START;
use crate::number::Type;
use crate::program::{Operation, Preset, Program};
use crate::ptx::{Entry, Scope, Source, Space};
use crate::registers::{Register, SINK, ZERO};

pub struct Names<'a> {
    entry: &'a Entry<'a>,
    /// The space and address of each variable.
    symbols: FxHashMap<&'a str, (Space, u64)>,
    registers: FxHashMap<(usize, &'a str), Register>,
    presets: FxHashMap<Preset, u32>,
    program: Program,
    /// The flag that `add.cc` and its kin pass along.
    pub carry: Register,
}

impl<'a> Names<'a> {
    pub fn new(source: &'a Source<'a>, entry: &'a Entry<'a>) -> Self {
        let carry = Register { low: SINK + 1, high: ZERO };
        let mut program = Program {
            name: entry.name.into(),
            operations: Vec::new(),
            rows: carry.low as usize + 1,
            presets: vec![(ZERO, Preset::Constant(0))],
            parameters: Vec::new(),
            local_bytes: 0,
            required_threads: entry.required_threads,
        };
        let mut symbols: FxHashMap<_, _> =
            source.shared.iter().map(|&name| (name, (Space::Shared, SHARED_START))).collect();
        let mut parameter_bytes = 0;
        for variable in &entry.variables {
            let end = if variable.space == Space::Local { &mut program.local_bytes } else { &mut parameter_bytes };
            let start = end.next_multiple_of(variable.alignment);
            *end = start + variable.bytes;
            symbols.insert(variable.name, (variable.space, start as u64));
            if variable.space == Space::Parameter {
                program.parameters.push(start..parameter_bytes);
            }
        }
        let presets = [(Preset::Constant(0), ZERO)].into_iter().collect();
        Self { entry, symbols, registers: FxHashMap::default(), presets, program, carry }
    }

    pub fn into_program(self, operations: Vec<Operation>) -> Program {
        Program { operations, ..self.program }
    }

    fn new_row(&mut self) -> u32 {
        self.program.rows += 1;
        self.program.rows as u32 - 1
    }

    fn preset(&mut self, preset: Preset) -> u32 {
        if let Some(&row) = self.presets.get(&preset) {
            return row;
        }
        let row = self.new_row();
        self.presets.insert(preset, row);
        self.program.presets.push((row, preset));
        row
    }

    pub fn constant(&mut self, value: u64) -> Register {
        let [low, high] = [value as u32, (value >> 32) as u32].map(|half| self.preset(Preset::Constant(half)));
        Register { low, high }
    }

    /// The innermost scope around `scope` in which `find` succeeds, and what it finds.
    fn search<T>(&self, scope: usize, find: impl Fn(&'a Scope<'a>) -> Option<T>) -> Option<(usize, T)> {
        let scopes = &self.entry.scopes;
        std::iter::successors(Some(scope), |&scope| scopes[scope].parent)
            .find_map(|scope| Some((scope, find(&scopes[scope])?)))
    }

    /// The scope that declares a register, and its type.
    pub fn declaration(&self, scope: usize, name: &str) -> Option<(usize, Type)> {
        let (family, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        self.search(scope, |scope| {
            scope.registers.get(name).copied().or_else(|| {
                let &(declared, count) = scope.families.get(family)?;
                (number.parse::<usize>().ok()? < count).then_some(declared)
            })
        })
    }

    /// A declared register, in the form for reading it.
    pub fn register(&mut self, scope: usize, name: &'a str) -> Option<Register> {
        let (scope, declared) = self.declaration(scope, name)?;
        if let Some(&register) = self.registers.get(&(scope, name)) {
            return Some(register);
        }
        let register = Register { low: self.new_row(), high: if declared.bits == 64 { self.new_row() } else { ZERO } };
        self.registers.insert((scope, name), register);
        Some(register)
    }

    pub fn special(&mut self, name: &str) -> Option<Register> {
        let preset = match name {
            "%tid.x" => Preset::Thread,
            "%ctaid.x" => Preset::Block,
            _ => return None,
        };
        Some(Register { low: self.preset(preset), high: ZERO })
    }

    pub fn symbol(&self, name: &str) -> Decoded<(Space, u64)> {
        self.symbols.get(name).copied().ok_or_else(|| format!("`{name}` is not declared"))
    }

    pub fn label(&self, scope: usize, name: &str) -> Decoded<usize> {
        let found = self.search(scope, |scope| scope.labels.get(name).copied());
        found.map(|(_, target)| target).ok_or_else(|| format!("no label `{name}`"))
    }

    pub fn table(&self, scope: usize, name: &str) -> Decoded<Vec<usize>> {
        let (scope, labels) = self.search(scope, |scope| scope.tables.get(name)).ok_or(format!("no table `{name}`"))?;
        labels.iter().map(|label| self.label(scope, label)).collect()
    }
}
