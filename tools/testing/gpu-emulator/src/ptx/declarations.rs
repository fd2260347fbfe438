//! Parses a module's header, its variables and the signatures of its kernels.

use super::tokens::Tokens;
use super::{Entry, Level, Source, Space, Variable, body};
use crate::fault::Fault;
use crate::number::Type;

pub fn parse(text: &str) -> Result<Source<'_>, Fault> {
    let tokens = &mut Tokens::new(text);
    let mut source = Source { level: header(tokens)?, ..Source::default() };
    while !tokens.next.is_empty() {
        let line = tokens.line;
        match tokens.take() {
            ".visible" | ".weak" => {}
            ".extern" if tokens.next == ".shared" => {}
            ".pragma" => tokens.pragma()?,
            ".entry" => source.entries.push(entry(tokens)?),
            word => {
                let space = match word {
                    ".global" => Space::Global,
                    ".const" => Space::Constant,
                    ".shared" => Space::Shared,
                    _ => return Err(Fault::ptx(line, format!("unknown directive `{word}`"))),
                };
                source.variables.push(variable(tokens, space)?);
                tokens.expect(";")?;
            }
        }
    }
    Ok(source)
}

fn header(tokens: &mut Tokens) -> Result<Level, Fault> {
    tokens.expect(".version")?;
    let version = tokens.read("a version", |word| {
        let (major, minor) = word.split_once('.')?;
        Some(u32::from(major.parse::<u8>().ok()?) * 10 + u32::from(minor.parse::<u8>().ok()?))
    })?;
    tokens.expect(".target")?;
    let line = tokens.line;
    let architecture = tokens.read("an architecture", |word| word.strip_prefix("sm_")?.parse().ok())?;
    let first_version = match architecture {
        70 => 60,
        75 => 63,
        80 => 70,
        86 => 71,
        87 => 74,
        89 | 90 => 78,
        100 => 86,
        120 => 87,
        _ => return Err(Fault::ptx(line, format!("unknown target sm_{architecture}"))),
    };
    if version < first_version {
        let message = format!("sm_{architecture} needs PTX {}.{}", first_version / 10, first_version % 10);
        return Err(Fault::ptx(line, message));
    }
    tokens.expect(".address_size")?;
    tokens.expect("64")?;
    Ok(Level { architecture, version })
}

pub fn element(tokens: &mut Tokens) -> Result<Type, Fault> {
    tokens.read("a type", |word| Type::named(word.strip_prefix('.')?))
}

fn alignment(tokens: &mut Tokens) -> Result<Option<usize>, Fault> {
    let power = |word: &str| word.parse().ok().filter(|n: &u32| n.is_power_of_two()).map(|n| n as usize);
    tokens.accept(".align").then(|| tokens.read("a power of two", power)).transpose()
}

/// Parses what follows the state space in a declaration.
pub fn variable<'a>(tokens: &mut Tokens<'a>, space: Space) -> Result<Variable<'a>, Fault> {
    let declared = alignment(tokens)?;
    let element = element(tokens)?;
    if tokens.accept(".ptr") {
        // These describe the memory pointed at, whose accesses are checked anyway.
        tokens.accept(".global");
        alignment(tokens)?;
    }
    let name = tokens.name()?;
    let mut bytes = Some(element.bytes());
    if tokens.accept("[") {
        bytes = if tokens.next == "]" { None } else { Some(tokens.count()? as usize * element.bytes()) };
        tokens.expect("]")?;
    }
    let mut initial = Vec::new();
    if matches!(space, Space::Global | Space::Constant) && tokens.accept("=") {
        let braced = tokens.accept("{");
        for literal in tokens.list(Tokens::literal)? {
            initial.extend_from_slice(&literal.bits(element).to_le_bytes()[..element.bytes()]);
        }
        if braced {
            tokens.expect("}")?;
        }
        bytes = bytes.or(Some(initial.len()));
    }
    if bytes.map_or(space != Space::Shared, |bytes| bytes < initial.len()) {
        return Err(Fault::ptx(tokens.line, format!("the size of `{name}` is missing or too small")));
    }
    Ok(Variable { name, space, alignment: declared.unwrap_or(element.bytes()), bytes, initial })
}

fn entry<'a>(tokens: &mut Tokens<'a>) -> Result<Entry<'a>, Fault> {
    let mut entry = Entry { line: tokens.line, name: tokens.name()?, ..Entry::default() };
    if tokens.accept("(") && !tokens.accept(")") {
        entry.variables = tokens.list(|tokens| {
            tokens.expect(".param")?;
            variable(tokens, Space::Parameter)
        })?;
        tokens.expect(")")?;
    }
    let extents = |tokens: &mut Tokens| {
        let given = tokens.list(Tokens::count)?;
        Ok::<_, Fault>(Some(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1))))
    };
    while !tokens.accept("{") {
        if tokens.accept(".reqntid") {
            entry.required_threads = extents(tokens)?;
        } else if tokens.accept(".maxntid") {
            entry.most_threads = extents(tokens)?;
        } else if tokens.accept(".minnctapersm") || tokens.accept(".maxnreg") {
            tokens.count()?;
        } else if tokens.accept(".pragma") {
            tokens.pragma()?;
        } else {
            return tokens.unexpected("a kernel's body");
        }
    }
    if entry.required_threads.is_some() && entry.most_threads.is_some() {
        return Err(Fault::ptx(entry.line, "`.reqntid` conflicts with `.maxntid`"));
    }
    body::parse(tokens, &mut entry)?;
    Ok(entry)
}
