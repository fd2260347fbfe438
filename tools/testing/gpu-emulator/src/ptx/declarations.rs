//! Parses a module's header, its shared array and the signatures of its kernels.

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
            ".visible" => {}
            ".extern" => source.shared.push(shared_array(tokens)?),
            ".entry" => source.entries.push(entry(tokens)?),
            word => return Err(Fault::ptx(line, format!("unknown directive `{word}`"))),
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

/// Parses a name for dynamic shared memory, which gets its size from the launch.
fn shared_array<'a>(tokens: &mut Tokens<'a>) -> Result<&'a str, Fault> {
    tokens.expect(".shared")?;
    alignment(tokens)?;
    element(tokens)?;
    let name = tokens.name()?;
    ["[", "]", ";"].into_iter().try_for_each(|mark| tokens.expect(mark)).map(|()| name)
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
    let mut bytes = element.bytes();
    if tokens.accept("[") {
        bytes *= tokens.count()? as usize;
        tokens.expect("]")?;
    }
    Ok(Variable { name, space, alignment: declared.unwrap_or(element.bytes()), bytes })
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
    while !tokens.accept("{") {
        if tokens.accept(".reqntid") {
            entry.required_threads = Some(tokens.count()?);
        } else if tokens.accept(".minnctapersm") {
            tokens.count()?;
        } else {
            return tokens.unexpected("a kernel's body");
        }
    }
    body::parse(tokens, &mut entry)?;
    Ok(entry)
}
