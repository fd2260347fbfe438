//! Hands out one instruction's modifiers and operands. Any that are left over refuse the instruction.

use super::Decoded;
use super::names::Names;
use crate::number::Type;
use crate::program::{Action, Address, Operation};
use crate::ptx::{Instruction, Level, Literal, Operand, Space};
use crate::registers::{Operands, Register, SINK, ZERO};

pub struct Decoder<'a, 'n> {
    /// The opcode without its modifiers.
    pub name: &'a str,
    pub level: Level,
    pub names: &'n mut Names<'a>,
    pub instruction: &'a Instruction<'a>,
    pub operands: Operands,
    modifiers: Vec<&'a str>,
    /// The operands not yet taken.
    pub rest: &'a [Operand<'a>],
    results: usize,
    sources: usize,
}

impl<'a, 'n> Decoder<'a, 'n> {
    pub fn new(names: &'n mut Names<'a>, instruction: &'a Instruction<'a>, level: Level) -> Self {
        let mut words = instruction.opcode.split('.');
        let name = words.next().unwrap_or_default();
        let (modifiers, rest) = (words.collect(), &instruction.operands[..]);
        Self { name, level, names, instruction, operands: Operands::NONE, modifiers, rest, results: 0, sources: 0 }
    }

    pub fn finish(mut self, action: Action) -> Decoded<Operation> {
        if let Some(modifier) = self.modifiers.first() {
            return Err(format!("unknown modifier `.{modifier}`"));
        }
        if !self.rest.is_empty() {
            return Err("too many operands".into());
        }
        let guard = match self.instruction.guard {
            Some((name, negated)) => Some((self.register(name)?.low, negated)),
            None => None,
        };
        Ok(Operation { action, guard, line: self.instruction.line, operands: self.operands })
    }

    pub fn needs(&self, architecture: u32, version: u32) -> Decoded<()> {
        if self.level.architecture < architecture {
            return Err(format!("needs target sm_{architecture}"));
        }
        if self.level.version < version {
            return Err(format!("needs PTX {}.{}", version / 10, version % 10));
        }
        Ok(())
    }

    /// Takes the first modifier that `understand` makes something of.
    pub fn modifier<T>(&mut self, understand: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (at, value) = self.modifiers.iter().enumerate().find_map(|(at, word)| Some((at, understand(word)?)))?;
        self.modifiers.remove(at);
        Some(value)
    }

    pub fn one_of(&mut self, words: &[&str]) -> Option<&'a str> {
        self.modifier(|word| words.contains(&word).then_some(word))
    }

    pub fn has(&mut self, word: &str) -> bool {
        self.one_of(&[word]).is_some()
    }

    pub fn require(&mut self, words: &[&str]) -> Decoded<&'a str> {
        self.one_of(words).ok_or_else(|| format!("needs `.{}`", words.join("` or `.")))
    }

    pub fn element(&mut self) -> Decoded<Type> {
        self.modifier(Type::named).ok_or_else(|| "needs a known type".into())
    }

    pub fn element_among(&mut self, names: &[&str]) -> Decoded<Type> {
        Type::named(self.require(names)?).ok_or_else(|| "needs a known type".into())
    }

    pub fn space(&mut self) -> Option<Space> {
        self.modifier(|word| match word {
            "global" => Some(Space::Global),
            "shared" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "param" => Some(Space::Parameter),
            _ => None,
        })
    }

    fn next(&mut self) -> Decoded<&'a Operand<'a>> {
        self.rest.split_off_first().ok_or_else(|| "too few operands".into())
    }

    /// The next operand as a list of `count`, where a lone operand is a list of one.
    fn items(&mut self, count: usize) -> Decoded<&'a [Operand<'a>]> {
        let items = match self.next()? {
            Operand::List(items) => &items[..],
            lone => std::slice::from_ref(lone),
        };
        if items.len() == count { Ok(items) } else { Err(format!("needs a list of {count}")) }
    }

    /// How many items the operand after `skipped` others has.
    pub fn width(&self, skipped: usize) -> usize {
        if let Some(Operand::List(items)) = self.rest.get(skipped) { items.len() } else { 1 }
    }

    /// The bits of the widest register in the next operand.
    pub fn widest_register(&self) -> u32 {
        let bits = |item: &Operand| match item {
            Operand::Name(name) => self.names.declaration(self.instruction.scope, name).map(|(_, ty)| ty.bits),
            _ => None,
        };
        let items = if let Some(Operand::List(items)) = self.rest.first() { items } else { self.rest };
        items.iter().filter_map(bits).max().unwrap_or(0)
    }

    fn register(&mut self, name: &'a str) -> Decoded<Register> {
        self.names.register(self.instruction.scope, name).ok_or_else(|| format!("`{name}` is not a register"))
    }

    pub fn push_result(&mut self, Register { low, high }: Register) {
        self.operands.results[self.results] = Register { low, high: if high == ZERO { SINK } else { high } };
        self.results += 1;
    }

    pub fn push_source(&mut self, register: Register) {
        self.operands.sources[self.sources] = register;
        self.sources += 1;
    }

    /// Takes one operand of `count` results.
    pub fn results(&mut self, count: usize) -> Decoded<()> {
        for item in self.items(count)? {
            let register = match item {
                Operand::Name("_") => Register { low: SINK, high: SINK },
                Operand::Name(name) => self.register(name)?,
                _ => return Err("a result must be a register".into()),
            };
            self.push_result(register);
        }
        Ok(())
    }

    /// Takes one operand of `count` sources.
    pub fn sources(&mut self, count: usize, element: Type) -> Decoded<()> {
        for item in self.items(count)? {
            let known = match item {
                Operand::Name(name) => {
                    self.names.register(self.instruction.scope, name).or_else(|| self.names.special(name))
                }
                _ => None,
            };
            let value = match (known, item) {
                (Some(register), _) => {
                    self.push_source(register);
                    continue;
                }
                (_, Operand::Name(name)) => self.names.symbol(name)?.1,
                (_, Operand::Displaced(name, offset)) => self.names.symbol(name)?.1.wrapping_add(*offset),
                (_, Operand::Literal(literal)) => literal.bits(element),
                _ => return Err("a source must be a register, a variable or a number".into()),
            };
            let register = self.names.constant(value);
            self.push_source(register);
        }
        Ok(())
    }

    /// Takes one result, then a source of each type.
    pub fn signature(&mut self, sources: &[Type]) -> Decoded<()> {
        self.results(1)?;
        sources.iter().try_for_each(|&element| self.sources(1, element))
    }

    pub fn immediate(&mut self) -> Decoded<u64> {
        match self.next()? {
            Operand::Literal(Literal::Integer(value)) => Ok(*value),
            _ => Err("needs an immediate integer".into()),
        }
    }

    pub fn word(&mut self) -> Decoded<&'a str> {
        if let Operand::Name(name) = self.next()? { Ok(name) } else { Err("needs a name".into()) }
    }

    /// Takes an address in brackets, whose register becomes a source.
    pub fn address(&mut self, space: Option<Space>) -> Decoded<Address> {
        let &Operand::Address(base, offset) = self.next()? else { return Err("needs an address".into()) };
        let register = base.and_then(|name| self.names.register(self.instruction.scope, name));
        self.push_source(register.unwrap_or(Register { low: ZERO, high: ZERO }));
        let (None, Some(name)) = (register, base) else { return Ok(Address { space, offset }) };
        let (home, start) = self.names.symbol(name)?;
        if space.is_some_and(|space| space != home) {
            return Err(format!("`{name}` is in another state space"));
        }
        Ok(Address { space: Some(home), offset: start.wrapping_add(offset) })
    }
}
