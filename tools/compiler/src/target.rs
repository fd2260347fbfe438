//! Finds the specs that a compile's targets and data layouts add up to.

use coco::spec::{Device, Key, Spec};
use coco::{Error, Result};
use llvm::{LINUX, System};

use crate::error::guard;
use crate::{Optimise, Options, naming};

/// A name that [`Options::target`] takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// Such as `native` or `x86-64-v3`.
    pub name: String,
    /// What it runs on. A target that is only LLVM's name for a processor has none.
    pub description: Option<String>,
}

/// Every target, those with a description first.
pub fn targets() -> Vec<Target> {
    let described = llvm::targets();
    let plain = llvm::processors().into_iter().filter(|name| described.iter().all(|row| row.0 != *name));
    let all =
        described.iter().map(|&(name, description)| (name, Some(description))).chain(plain.map(|name| (name, None)));
    all.map(|(name, description)| Target { name: name.into(), description: description.map(Into::into) }).collect()
}

/// A target's data-layout specs, one for each variant of its libraries, as text that [`Options::data_layout`] takes.
pub fn target_specs(target: &str) -> crate::Result<Vec<String>> {
    guard(|| Ok(llvm::target_specs(target)?.iter().map(Spec::to_string).collect()))
}

fn layouts(options: &Options) -> Result<Vec<Spec>> {
    let mut layouts = Vec::new();
    for text in &options.data_layouts {
        let specs = Spec::parse_list(text).map_err(|error| error.within("--data-layout"))?;
        if specs.is_empty() {
            return Err(Error::usage("--data-layout has no dl_spec<…>"));
        }
        layouts.extend(specs);
    }
    Ok(layouts)
}

/// Whether a data layout can stand for a target.
pub(crate) fn has_complete_spec(options: &Options) -> Result<bool> {
    Ok(layouts(options)?.iter().any(Spec::is_complete))
}

/// The one that the options state, else the one that the file's name implies, else Linux.
pub fn system(options: &Options) -> Result<&'static System> {
    let mut stated = Vec::from_iter(options.os.as_deref().map(System::named).transpose()?);
    for name in &options.targets {
        stated.extend(llvm::canonical(name)?.1);
    }
    let names_system = |spec: &Spec| spec.get(Key::HostTriple).is_some() || spec.device() == Device::Cpu;
    for spec in layouts(options)?.iter().filter(|spec| spec.is_complete() && names_system(spec)) {
        stated.push(System::of(spec)?);
    }
    if let Some(other) = stated.iter().find(|other| **other != stated[0]) {
        return Err(Error::usage(format!("one library cannot be for both {} and {}", stated[0].title, other.title)));
    }
    let implied = options.file_name.as_deref().and_then(naming::implied_system);
    Ok(stated.first().copied().or(implied).unwrap_or(LINUX))
}

/// One for each variant of the library, the preferred first.
pub fn specs(options: &Options) -> Result<Vec<Spec>> {
    let (mut variants, mut layouts, system) = (Vec::new(), layouts(options)?, system(options)?);
    let default = || llvm::target_specs(if system == LINUX { "native" } else { system.architectures[0] });
    for name in &options.targets {
        variants.extend(llvm::target_specs(name)?);
    }
    if variants.is_empty() {
        (variants, layouts) = layouts.into_iter().partition(Spec::is_complete);
    }
    if variants.is_empty() {
        variants = default()?;
    }
    // A GPU's host is the library's CPU, or else the default one.
    let host = match variants.iter().find(|spec| spec.device() == Device::Cpu) {
        Some(cpu) => system.triple_for(cpu)?,
        None => system.triple_for(&default()?[0])?,
    };
    let mut specs = Vec::new();
    for mut spec in variants {
        if spec.device() == Device::Cpu {
            spec = spec.clone().with(Key::Triple, system.triple_for(&spec)?.as_str())?;
        } else if spec.get(Key::HostTriple).is_none() {
            spec = spec.with(Key::HostTriple, host.as_str())?;
        }
        let mut spec = layouts.iter().try_fold(spec, |outer, inner| outer.combine_with(inner))?;
        if let Some(goal) = options.optimise {
            spec = spec.with(Key::Optimise, if goal == Optimise::Size { "size" } else { "speed" })?;
        }
        spec.verify()?;
        llvm::check_device(&spec)?;
        // The system may refuse a process the matrix unit.
        let fallback = spec.has_matrix_unit().then(|| spec.retaining(|name| !name.starts_with("amx-")));
        for spec in [spec].into_iter().chain(fallback) {
            specs.extend((!specs.contains(&spec)).then_some(spec));
        }
    }
    Ok(specs)
}
